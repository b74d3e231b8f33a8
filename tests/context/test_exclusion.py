"""An excluded turn reaches no model, through any version, copy or quotation of it."""

import json
import random
from importlib import import_module

import pytest
from django.apps import apps
from django.conf import settings

from conversations.context.history import WITHHELD_RESULT
from conversations.models import Message, Summary, Turn
from conversations.turns import exclusion
from tests.support.clients import Chat, Visitor, load_turns, of_type, words
from tests.support.conversations import compact, patch, result_of, summaries
from tests.support.exports import import_path
from tests.support.provider import Call, Reply
from tests.support.provider.script import keep_code_words
from tests.support.server import eventually

SECRET = "The quokka lives at CODE1, behind the mill"


def exclude(chat, turn_id, excluded=True):
    patch(chat, f"/turns/{turn_id}", excluded=excluded).raise_for_status()


def next_request(chat, provider):
    assert chat.say("Next")[-1]["status"] == "done"
    return provider.last.text


def fork(chat, turn_id):
    return Chat(chat.api, chat.post(f"/turns/{turn_id}/fork").raise_for_status().json()["id"])


def search(chat, provider, query="quokka"):
    return result_of(chat, provider, "search_conversations", query=query)["content"]


def test_versions_and_forks_are_excluded_and_included_together(api, chat, provider):
    chat.say(SECRET)
    chat.say(f"{SECRET}!", replaces=chat.messages()[0]["id"])
    turn_id = chat.run("/retry")[-1]["turn_id"]
    before = fork(chat, turn_id)
    before.run("/retry")
    exclude(chat, turn_id)
    after = fork(chat, turn_id)
    assert "Nothing was found" in search(api.chat(), provider)
    assert "CODE1" not in next_request(before, provider)

    exclude(chat, turn_id, excluded=False)
    assert not Turn.objects.owned_by(api.user.id).filter(excluded=True).exists()
    assert "CODE1" in next_request(after, provider)


def test_forks_and_exclusions_do_not_multiply_queries(api, chat, django_assert_max_num_queries):
    excluded_ids = load_turns(chat, [(SECRET, "Ok")] * 20)
    Turn.objects.filter(id__in=excluded_ids).update(excluded=True)
    for _ in range(8):
        fork(chat, excluded_ids[0])
    with django_assert_max_num_queries(2):
        exclusion.exclude_new_copies(api.user.id, exclusion.newest_turn_id())
    first = Turn.objects.get(id=excluded_ids[0])
    with django_assert_max_num_queries(10):
        assert len(exclusion.related_to(api.user.id, first)) == 9


@pytest.mark.both_databases
def test_an_import_brings_no_excluded_turn_back(api, chat, tmp_path):
    [turn_id] = load_turns(chat, [(SECRET, "Noted")])
    copy = fork(chat, turn_id)
    (tmp_path / "fork.json").write_text(json.dumps(copy.get("/export", format="json")))
    api.delete(copy.path).raise_for_status()
    exclude(chat, turn_id)
    import_path(api.user, tmp_path / "fork.json")
    assert [turn.excluded for turn in Turn.objects.owned_by(api.user.id)] == [True, True]


@pytest.mark.both_databases
def test_an_upgrade_excludes_the_hidden_regenerations_of_an_excluded_turn(api, chat):
    hidden_id = chat.say(SECRET)[-1]["turn_id"]
    Summary.objects.create(conversation_id=chat.id, through_id=hidden_id, text=SECRET)
    Turn.objects.filter(id=chat.run("/retry")[-1]["turn_id"]).update(excluded=True)
    import_module("conversations.migrations.0014_exclude_versions").exclude_hidden_versions(
        apps, None
    )
    assert Turn.objects.get(id=hidden_id).excluded
    assert Summary.objects.get(conversation_id=chat.id).stale


def test_an_excluded_turn_cannot_be_asked_again(api, chat, provider):
    provider.script(Reply("It is at", ending="length"))
    turn_id = chat.say(SECRET, attachments=[api.attach("map.txt", b"CODE2")])[-1]["turn_id"]
    question_id = chat.messages()[0]["id"]
    exclude(chat, turn_id)
    for refused in (
        chat.post("/retry"),
        chat.post("/continue"),
        chat.post("/messages", content=SECRET, replaces=question_id, attachments=[]),
        chat.post("/messages", content="Other words", replaces=question_id),
        chat.post(f"/turns/{turn_id}/compare", variants=[{}, {}]),
    ):
        assert refused.status_code == 422
        assert "excluded" in refused.json()["detail"]
    chat.say("Other words", replaces=question_id, attachments=[])
    assert provider.last.said == ["Other words"]


def test_only_a_turn_that_chatsite_excluded_can_be_retried(api, provider):
    chat = api.plain_chat(model="builtin:HuggingFaceTB/SmolLM2-360M-Instruct")
    turn_id = chat.say(words(12_000))[-1]["turn_id"]
    assert chat.messages()[0]["excluded"]
    chat.change(model="anthropic:claude-sonnet-5-5")
    assert chat.run("/retry")[-1]["status"] == "done"
    assert not chat.messages()[0]["excluded"]

    exclude(chat, turn_id)
    failed = Message.objects.get(turn_id=turn_id, position=0)
    assert chat.post("/messages", content=failed.content, replaces=failed.id).status_code == 422


@pytest.mark.parametrize("how", ["exclude", "delete"])
def test_a_continuation_goes_with_the_turn_that_it_continued(chat, provider, how):
    provider.script(
        Reply("CODE1", ending="length"), Reply("CODE2", ending="length"), Reply("CODE3")
    )
    turn_id = chat.say("Count")[-1]["turn_id"]
    chat.run("/continue")
    chat.run("/continue")
    chat.say("Later")
    if how == "exclude":
        exclude(chat, turn_id)
    else:
        chat.api.delete(f"{chat.path}/turns/{turn_id}").raise_for_status()
    chat.say("Next")
    assert provider.last.said[::2] == ["Later", "Next"]


@pytest.mark.parametrize(
    ("tool", "query"),
    [("search_conversations", "quokka"), ("search_conversations", "heron"), ("read", "")],
    ids=["a hit", "beside a hit", "a page"],
)
def test_a_result_that_quotes_an_excluded_turn_is_left_out(api, chat, provider, tool, query):
    source = api.chat()
    _, turn_id = load_turns(source, [("Hello", "A heron flew past"), (SECRET, "Ok")])
    if query:
        search(chat, provider, query)
    else:
        result_of(chat, provider, "read_conversation", conversation_id=source.id)
    exclude(source, turn_id)
    sent = next_request(chat, provider)
    assert "CODE1" not in sent
    assert WITHHELD_RESULT in sent
    exclude(source, turn_id, excluded=False)
    assert "CODE1" in next_request(chat, provider)


def test_a_result_that_shares_only_a_common_reply_with_an_excluded_turn_stays(api, chat, provider):
    source = api.chat()
    ids = load_turns(source, [(SECRET, "Ok"), ("Hello", "Ok"), ("A heron flew past", "Ok")])
    search(chat, provider, "heron")
    exclude(source, ids[0])
    assert "A heron flew past" in next_request(chat, provider)


def test_a_page_of_an_excluded_turns_file_is_left_out(api, chat, provider):
    turn_id = chat.say("See", attachments=[api.attach("map.txt", b"CODE1")])[-1]["turn_id"]
    provider.script(Reply(Call("read_file", {"name": "map.txt"})), Reply("Done."))
    [result] = of_type(chat.say("Read it"), "tool_result")
    assert "CODE1" in result["content"]
    exclude(chat, turn_id)
    assert "CODE1" not in next_request(chat, provider)


def test_past_requests_and_the_page_say_what_became_of_a_quotation(api, chat, provider):
    source = api.chat()
    [turn_id] = load_turns(source, [(SECRET, "Ok")])
    search(chat, provider)
    with_it = chat.say("One")[-1]["turn_id"]
    exclude(source, turn_id)
    without_it = chat.say("Two")[-1]["turn_id"]
    assert "CODE1" in json.dumps(chat.get(f"/turns/{with_it}/context"))
    with Visitor(api.server, api.user) as visitor:
        assert "quotes an excluded turn" in visitor.get(f"/c/{chat.id}").text
    exclude(source, turn_id, excluded=False)
    assert "CODE1" not in json.dumps(chat.get(f"/turns/{without_it}/context"))


@pytest.mark.parametrize("how", ["exclude", "delete"])
@pytest.mark.both_databases
def test_a_summary_that_read_a_quotation_is_replaced_after_a_warning(api, provider, how):
    provider.respond = keep_code_words
    source, chat = api.chat(title="Source"), api.chat(title="Reader")
    [turn_id] = load_turns(source, [(SECRET, "Ok")])
    search(chat, provider)
    compact(chat, through=load_turns(chat, [(words(600), "Ok")])[0])
    patch(chat, f"/summaries/{summaries(chat)[0]['id']}", text="By hand: CODE1").raise_for_status()
    warning = source.get(f"/turns/{turn_id}/consequences", action=how)
    assert warning == {
        "edited_summaries": ["Reader"],
        "copies": [],
        "quotations": 1,
        "learned_notes": 0,
    }

    provider.received.clear()
    if how == "exclude":
        exclude(source, turn_id)
    else:
        api.delete(f"{source.path}/turns/{turn_id}").raise_for_status()
        stored = [
            *Message.objects.owned_by(api.user.id).values_list("content"),
            *Turn.objects.owned_by(api.user.id).values_list("replay"),
            *Summary.objects.filter(conversation_id=chat.id).values_list("text"),
        ]
        assert "CODE1" not in str(stored)
    chat.say("Next")
    assert "CODE1" not in "".join(request.text for request in provider.received)


def test_a_quotation_stays_out_when_the_excluded_turns_conversation_is_deleted(api, chat, provider):
    source = api.chat()
    [turn_id] = load_turns(source, [(SECRET, "Ok")])
    search(chat, provider)
    exclude(source, turn_id)
    api.delete(source.path).raise_for_status()
    assert "CODE1" not in next_request(chat, provider)


@pytest.mark.both_databases
def test_a_deleted_files_name_leaves_what_later_replies_lacked(api):
    chat = api.plain_chat(context_tokens=1000)
    file_id = api.attach("diagnosis.txt", words(3000).encode())
    turn_id = chat.say("Read it", attachments=[file_id])[-1]["turn_id"]
    later = Turn.objects.filter(id=chat.say("Summarise diagnosis.txt")[-1]["turn_id"])
    assert "diagnosis" in str(later.get().shortfalls)
    api.delete(f"{chat.path}/turns/{turn_id}").raise_for_status()
    assert "diagnosis" not in str(later.get().shortfalls)


def test_the_title_is_hidden_with_its_turn_and_comes_back_with_it(api, chat, provider):
    source = api.chat(title="")
    provider.script(Reply("Quokka CODE1"), purpose="title")
    turn_id = source.say("Hello")[-1]["turn_id"]
    eventually(lambda: source.get()["title"])
    load_turns(source, [("More", "Yes"), ("A heron", "Yes")])
    assert "CODE1" in search(chat, provider, "heron")
    exclude(source, turn_id)
    assert source.get()["title"] == ""
    assert "CODE1" not in next_request(chat, provider)
    exclude(source, turn_id, excluded=False)
    assert source.get()["title"] == "Quokka CODE1"


class RandomUser:
    """Takes random actions, and knows which code words no request may hold."""

    def __init__(self, api, provider, seed):
        self.random = random.Random(seed)
        self.provider = provider
        self.chats = [api.chat(), api.chat()]
        self.sent_count = 0
        # The code words of each message and of its edits, as one set that they all share.
        self.versions = {}
        self.excluded = set()

    def act(self):
        chat = self.random.choice(self.chats)
        questions = [one for one in chat.messages() if "CODE" in one["content"][:4]]
        if not questions:
            return self.send(chat, None)
        actions = [self.send, self.regenerate, self.edit, self.compare, self.fork, self.compact]
        actions += [self.search, self.toggle] * 2
        return self.random.choice(actions)(chat, self.random.choice(questions))

    def new_code(self):
        self.sent_count += 1
        return f"CODE{self.sent_count:03}"

    def send(self, chat, question):
        code = self.new_code()
        self.versions[code] = {code}
        chat.say(f"{code} is a quokka. {words(150)}")

    def edit(self, chat, question):
        code = self.new_code()
        self.versions[code] = self.versions[question["content"][:7]]
        self.versions[code].add(code)
        chat.say(f"{code} is a quokka. {words(150)}", replaces=question["id"])

    def regenerate(self, chat, question):
        answer = chat.post("/messages", content=question["content"], replaces=question["id"])
        assert answer.status_code == (422 if question["excluded"] else 200)

    def compare(self, chat, question):
        answer = chat.post(f"/turns/{question['turn_id']}/compare", variants=[{}, {}])
        assert answer.status_code == (422 if question["excluded"] else 200)

    def fork(self, chat, question):
        self.chats.append(fork(chat, question["turn_id"]))

    def compact(self, chat, question):
        compact(chat, through=question["turn_id"])

    def search(self, chat, question):
        other = self.random.choice(self.chats)
        calls = Reply(
            Call("search_conversations", {"query": "quokka"}),
            Call("read_conversation", {"conversation_id": other.id}),
        )
        self.provider.script(calls, Reply("Done."))
        assert of_type(chat.say("Look it up"), "tool_result")

    def toggle(self, chat, question):
        exclude(chat, question["turn_id"], not question["excluded"])
        codes = self.versions[question["content"][:7]]
        self.excluded = self.excluded - codes if question["excluded"] else self.excluded | codes


@pytest.mark.parametrize("seed", range(1 if settings.POSTGRES else 2))
def test_no_request_holds_the_words_of_an_excluded_turn(api, provider, seed):
    provider.respond = keep_code_words
    user = RandomUser(api, provider, seed)
    checked = 0
    for _step in range(30):
        provider.received.clear()
        user.act()
        sent = "".join(request.text for request in provider.received)
        assert [code for code in user.excluded if code in sent] == []
        checked += bool(sent and user.excluded)
    assert checked > 0
