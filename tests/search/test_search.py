"""One index finds what was said, in any spelling, for its owner alone."""

import json
from datetime import UTC

import pytest
from django.db import connection
from hypothesis import given, settings
from hypothesis import strategies as st

from conversations.models import Embedding, Passage
from conversations.search import backends, engine, passages
from conversations.search.hits import Scope
from conversations.search.query import Query
from conversations.services.search import results_for
from conversations.tools import quoting
from tests.support.clients import load_turns, words
from tests.support.commands import output_of
from tests.support.provider import Reply, Think, Wait
from tests.support.server import eventually


def snippets(api, query, **params):
    return [item["snippet"] for item in api.search(query, **params)]


def marked(item):
    return [item["snippet"][start:end] for start, end in item["highlights"]]


SPELLINGS = [
    ("שָׁלוֹם לכולם", "שלום", "שָׁלוֹם"),
    ("שלחתי דו״ח", 'דו"ח', "דו״ח"),
    ('שירתתי בצה"ל', "צהל", 'בצה"ל'),
    ("סיימנו את הפרויקט", "פרויקט", "הפרויקט"),
    ("יש תקציב", "ולתקציב", "תקציב"),
    ("קניתי מחשבים", "מחשב", "מחשבים"),
    ("עברנו ל-Django", "django", "ל-Django"),
    ("She was running late", "runs", "running"),
    ("I bought apples", "buy", "bought"),
    ("A CAFÉ downtown", "cafe", "CAFÉ"),
    ("Written in C++ mostly", "C++", "C++"),
    ("See src/app.py there", "src/app.py", "src/app.py"),
    ("Up by 50% again", "50%", "50%"),
    ("Call useEffect once", "useeffect", "useEffect"),
    ("It calls parse_row first", "parse_row", "parse_row"),
    ("Arrows like => help", "=>", "=>"),
    ("So happy 🎉", "🎉", "🎉"),
    ("To be or not to be", '"to be or not"', "To"),
    ("Мы читали книги", "книга", "книги"),
    ("قرأت الكِتَاب", "الكتاب", "الكِتَاب"),
    ("我喜欢北京烤鸭", "北京", "北京"),
]


@pytest.mark.quick
def test_every_spelling_finds_its_message_first_and_is_highlighted(api):
    load_turns(
        api.chat(), [(text, "Ok") for text, _query, _match in SPELLINGS] + [("C is old", "Ok")]
    )
    for text, query, match in SPELLINGS:
        best = api.search(query)[0]
        assert best["snippet"] == text, query
        assert marked(best)[0] == match, query


def test_no_input_is_an_error(api):
    load_turns(api.chat(), [("Hello there", "Ok")])
    for query in (
        "",
        " ",
        '"',
        "AND OR NOT",
        "a*b (c",
        "NEAR(x y)",
        "\x00",
        "'; --",
        "%",
        "_",
        "½",
    ):
        assert api.search(query, prefix=True) == []
    assert api.get("/search", params={"q": "x" * 2001}).status_code == 422


def test_a_query_is_cleaned_as_the_stored_text_was(api, chat):
    chat.say("An ok\x00api")
    for query in ("ok\x00api", '"An ok\x00api"'):
        assert len(api.search(query, role="user")) == 1


def test_any_text_is_indexed_sought_and_removed_cleanly(api):
    chat = api.chat()

    @settings(max_examples=60)
    @given(st.text(st.characters(exclude_categories=["Cs"], exclude_characters="\x00"), min_size=1))
    def check(text):
        [turn_id] = load_turns(chat, [(text, "x")])
        query = Query.parse(text, phrases=False)
        found = results_for(query, Scope(api.user.id), 200, None).items
        if query.words:
            assert found != []
        said = Passage.objects.filter(message__turn_id=turn_id)
        terms = {term: passage.key for passage in said for term in passage.terms.split(" ")}
        for term, key in terms.items():
            assert key in backends.postings([term]), term
        said.delete()
        for term, key in terms.items():
            assert key not in backends.postings([term]), term

    check()


@given(st.lists(st.sampled_from(["word ", "x" * 700, "\n\n", ". "]), max_size=60).map("".join))
def test_passages_cover_a_message_exactly(text):
    spans = passages.spans_of(text)
    assert "".join(text[start:end] for start, end in spans) == text
    for start, end in spans:
        assert end - start <= passages.LONGEST


def test_a_question_finds_an_answer_that_shares_none_of_its_words(api):
    load_turns(api.chat(), [("Suggest a name for my puppy", "Biscuit!"), ("Thanks", "Sure")])
    load_turns(api.chat(), [("Plan a trip to Rome", "Start at the Forum.")])
    assert snippets(api, "What name did you suggest for the puppy?")[:2] == [
        "Suggest a name for my puppy",
        "Biscuit!",
    ]
    assert snippets(api, "puppy") == ["Suggest a name for my puppy"]


@pytest.mark.quick
def test_a_quoted_phrase_must_be_there_in_order(api):
    load_turns(
        api.chat(), [("The red house is big", "A house, red"), ("ראיתי את הבית האדום", "יפה")]
    )
    assert snippets(api, '"red house"') == ["The red house is big"]
    assert snippets(api, "“בית האדום”") == ["ראיתי את הבית האדום"]
    assert snippets(api, '"big red" house') == []


def test_the_punctuation_after_a_word_is_not_marked_with_it(api):
    load_turns(api.chat(), [("She said 'heron' and then egret. Twice.", "Ok")])
    assert marked(api.search("heron egret")[0]) == ["heron", "egret"]


def test_a_hit_that_is_deleted_before_it_is_quoted_is_left_out(api, chat):
    load_turns(chat, [("A heron", "Ok")])
    found = engine.find(Query.parse("heron"), Scope(api.user.id))
    [hit] = found.messages(5)
    api.delete(chat.path)
    assert quoting.quote_hit(hit, found.query, UTC) is None


@pytest.mark.both_databases
def test_the_last_word_is_a_prefix_while_typing(api):
    load_turns(api.chat(), [("Running the migration", "Ok")])
    assert snippets(api, "runni") == []
    assert marked(api.search("runni", prefix=True)[0]) == ["Running"]


def test_a_long_message_is_one_result_shown_by_its_best_passage(api):
    load_turns(api.chat(), [(f"zebra {words(2000)} zebra crossing here {words(2000)}", "Ok")])
    [found] = api.search("zebra crossing")
    assert marked(found) == ["zebra", "crossing"]
    assert len(found["snippet"]) <= 202


def test_a_title_names_the_first_message_and_follows_a_rename(api):
    chat = api.chat(title="Quarterly planning")
    assert api.search("quarterly") == []
    chat.say("Hello")
    [found] = api.search("quarterly")
    assert found["conversation_id"] == chat.id
    assert found["message_id"] == chat.messages()[0]["id"]
    chat.change(title="Annual planning")
    assert [len(api.search(word)) for word in ("quarterly", "annual")] == [0, 1]


@pytest.mark.quick
def test_text_is_found_once_its_turn_ends_on_any_branch_until_it_is_deleted(
    api, provider, stranger
):
    chat = api.chat()
    provider.script(Reply(Think("Secret musing"), "An okapi ", Wait()))
    with chat.socket() as socket:
        socket.say("A giraffe")
        turn_id = socket.until("text")[0]["turn_id"]
        assert api.search("giraffe") == []
        chat.post("/stop")
    chat.say("A lemur", replaces=chat.messages()[0]["id"])
    assert [len(api.search(word)) for word in ("giraffe", "okapi", "musing")] == [1, 1, 0]
    assert stranger.search("giraffe") == []

    api.delete(f"{chat.path}/turns/{turn_id}")
    assert [len(api.search(word)) for word in ("giraffe", "lemur")] == [0, 2]
    api.delete(chat.path)
    assert not len(backends.postings([backends.owner_term(api.user.id, "lemur")]))


@pytest.mark.both_databases
def test_the_command_prints_what_the_api_returns_and_reindex_restores_it(api):
    load_turns(api.chat(title="גן החיות"), [("A \x1b[31m[red]giraffe", "Tall")])
    command = ["search_conversations", "giraffe", "--user", api.user.username]
    expected = {"items": api.search("giraffe")}
    assert json.loads(output_of(*command, "--json")) == expected
    printed = api.server.manage(*command, PYTHONIOENCODING="ascii").stdout
    assert "[red]giraffe" in printed
    assert "\x1b" not in printed

    if connection.vendor == "sqlite":
        with connection.cursor() as cursor:
            cursor.execute("INSERT INTO passage_terms(passage_terms) VALUES ('delete-all')")
    else:
        Passage.objects.filter(shelf__owner=api.user).delete()
    assert api.search("giraffe") == []
    assert "Indexed 1 conversations" in api.server.manage("reindex").stdout
    assert {"items": api.search("giraffe")} == expected


def test_nothing_is_embedded_unless_asked_for(api, provider):
    api.chat().say("My dog")
    api.search("dog")
    assert provider.embedded == []
    assert Embedding.objects.filter(owner=api.user).count() == 0


def test_meaning_crosses_languages_and_search_outlives_its_failure_and_its_change(
    own_api, provider
):
    api = own_api(CHATSITE_EMBEDDING_MODEL="local:embedder")
    api.chat(private=True).say("A private dog")
    chat = api.chat()
    for message in ("My dog is called Biscuit", "The flight leaves at noon", "איך קוראים לשכן?"):
        provider.script(Reply("Ok"))
        chat.say(message)

    def finds_the_dog():
        return "My dog is called Biscuit" in snippets(api, "מה שם הכלב?")[:1]

    eventually(finds_the_dog)
    assert "private" not in " ".join(provider.embedded)
    assert api.search("unheard-of") == []
    assert api.get("/search?q=dog").headers["X-Searched-By"] == "meaning"

    provider.embedding_error = "bad_key"
    assert api.get("/search?q=dog").headers["X-Searched-By"] == "fallback"
    assert snippets(api, "Biscuit") == ["My dog is called Biscuit"]
    printed = api.server.manage_forked("search_conversations", "dog", "--user", api.user.username)
    assert "only words were matched" in printed.stderr
    api.server.environment["CHATSITE_EMBEDDING_MODEL"] = "google:gemini-embedding-2"
    api.server.restart()
    assert snippets(api, "Biscuit") == ["My dog is called Biscuit"]
    eventually(lambda: api.get("/search/status").json()["state"] == "failed")
    provider.embedding_error = None
    eventually(finds_the_dog, 60)
    eventually(lambda: api.get("/search/status").json()["state"] == "ready")


def test_an_old_phrase_is_found_among_more_newer_passages_than_are_scored(api, monkeypatch):
    monkeypatch.setattr(backends, "MAX_POSTINGS", 3)
    load_turns(api.chat(), [("A python error", "Ok"), *[("python", "error")] * 5])
    [found] = results_for(Query.parse('"python error"'), Scope(api.user.id), 9, None).items
    assert found.snippet == "A python error"
    assert api.search("⑴ dog ⑴步骤") == []
