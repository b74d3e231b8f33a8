"""Search finds attached files by their names."""

import unicodedata

import pytest

from conversations.models import Attachment, Turn
from conversations.search.hits import Scope
from conversations.search.query import Query
from conversations.services import search
from tests.support.clients import PROTOCOLS, Visitor, of_type
from tests.support.commands import output_of
from tests.support.documents import picture
from tests.support.provider import Call, Reply

QUERIES = {
    "Lease_Agreement-v2.pdf": ["lease_agreement-v2.pdf", "Lease_Agreement-v2", "agreements"],
    "חוזה שכירות.docx": ["חוזה שכירות.docx", "חוזה", "השכירות", '"חוזה שכירות"'],
    "budget2025.csv": [
        "budget",
        "2025",
        "budget2025",
        "csv",
        "what is the total in budget2025.csv?",
    ],
    "myHolidayPhoto.png": ["holiday", "myholidayphoto"],
    unicodedata.normalize("NFD", "résumé.txt"): ["Résumé", "resume.txt"],
    "about.md": ["about", "about.md"],
    "🙂.gif": ["🙂"],
}


def found(api, text, **options):
    results = search.results_for(Query.parse(text, **options), Scope(api.user.id), 20, None).items
    return [result.file_name for result in results]


@pytest.mark.both_databases
def test_a_file_is_found_by_its_name_or_a_word_of_it(api, chat):
    chat.say("Here")
    message_id = chat.messages()[0]["id"]
    for name, queries in QUERIES.items():
        assert found(api, queries[0]) == []
        Attachment.objects.create(owner=api.user, message_id=message_id, name=name)
        for query in queries:
            assert found(api, query) == [name], query
    assert found(api, "agreem", while_typing=True) == ["Lease_Agreement-v2.pdf"]
    assert found(api, "invoice.pdf") == []
    assert found(api, '"agreement lease"') == []
    assert found(api, "did we reach an agreement over dinner plans yesterday") == []
    Attachment.objects.filter(owner=api.user, name="about.md").delete()
    assert found(api, "about.md") == []


def test_a_named_file_comes_first_and_once_wherever_one_searches(api, chat, stranger):
    api.attach("licence.txt", b"This one is never sent.")
    chat.say("A licence, and licence.txt")
    chat.say("Here", attachments=[api.attach("licence.txt", b"Thirty days.")])
    chat.run("/retry")
    items = api.get("/search", params={"q": "licence.txt"}).json()["items"]
    assert [item["file_name"] for item in items if item["file_name"]] == ["licence.txt"]
    assert items[0]["message_id"] == chat.messages()[2]["id"]
    assert items[0]["snippet"] == "licence.txt · Thirty days."
    assert "Thirty days." in Visitor(api.server, api.user).get("/search?q=licence").text
    assert "Thirty days." in output_of(
        "search_conversations", "licence", "--user", api.user.username
    )
    assert found(stranger, "licence.txt") == []


def test_the_agent_finds_only_the_names_that_it_may_see(api, provider):
    def send(name, **options):
        chat = api.chat(model=PROTOCOLS[0], **options)
        return chat.say("", attachments=[api.attach(name, picture())])[-1]["turn_id"]

    send("okapi open.png")
    send("okapi private.png", private=True)
    Turn.objects.filter(id=send("okapi excluded.png")).update(excluded=True)
    provider.script(Reply(Call("search_conversations", {"query": "okapi"})))
    [result] = of_type(api.chat().say("Find it"), "tool_result")
    assert "file “okapi open.png”" in result["content"]
    assert len(result["sources"]) == 1
    assert len(found(api, "okapi")) >= 3
