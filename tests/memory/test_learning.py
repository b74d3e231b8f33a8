"""Learning through a real server: what is read, by which model, and what becomes of it."""

from datetime import timedelta

import pytest
from django.utils import timezone

from conversations.models import Expense, LearningTask, Message, Preferences
from memory import deleting, listing, notes, rejections, topics, waiting
from memory.models import Note
from tests.support.clients import Visitor, load_turns
from tests.support.learning import answer, extract_with, fact, sentences_in, teach, turn_on
from tests.support.provider import Call, Reply, Wait
from tests.support.server import eventually

HOSTED = "google:gemini-3.8-flash"


@pytest.fixture
def api(api, provider):
    turn_on(api)
    extract_with(provider)
    return api


def go_idle(api):
    LearningTask.objects.owned_by(api.user.id).update(due_at=timezone.now())


def history_of(api):
    return list(
        Note.in_any_state.filter(owner=api.user).order_by("said_at").values_list("text", "state")
    )


def script(provider, *facts):
    provider.script(answer(*facts), purpose="learning")


@pytest.mark.quick
def test_an_idle_conversation_gives_a_note_that_quotes_the_user(api, chat, provider, stranger):
    chat.say("Hello there. I live in Haifa. Any good beaches?")
    assert provider.requests("learning") == []

    go_idle(api)
    eventually(lambda: not LearningTask.objects.owned_by(api.user.id).exists())

    [note] = api.get("/notes").json()["items"]
    assert (note["text"], note["origin"]) == ("Lives in Haifa", "learned")
    [evidence] = note["evidence"]
    assert evidence["quote"] == "I live in Haifa."
    assert evidence["message_id"] == chat.messages()[0]["id"]
    assert Expense.objects.get(owner=api.user, purpose="learning").input_tokens > 0
    assert api.get("/learning").json()["last_run_at"]
    assert stranger.notes() == []
    assert chat.post("/learn").json()["messages_read"] == 0
    assert len(provider.requests("learning")) == 1


def test_a_newer_fact_supersedes_an_older_one_which_only_load_memory_gives(api, provider):
    teach(api, "I live in Tel Aviv.")
    earlier = api.chat()
    earlier.say("Where am I?")
    assert teach(api, "I moved to Haifa.").learned["replaced"] == 1

    provider.script(Reply(Call("load_memory")), Reply("Done."))
    api.chat().say("Where did I live?")

    first, second = provider.requests()[-2:]
    assert f"Lives in Haifa ({timezone.now().date()})" in first.text
    assert "Tel Aviv" not in first.text
    assert "No longer true" in second.items[-1].text
    assert "Tel Aviv" in second.items[-1].text
    assert api.get("/memory.md").text == "- Lives in Haifa\n"
    sent_then = earlier.get(f"/turns/{earlier.messages()[0]['turn_id']}/context")
    assert "Lives in Tel Aviv (" in str(sent_then)


def test_a_current_fact_is_not_also_listed_as_no_longer_true(api, provider):
    teach(api, "I live in Tel Aviv.")
    api.post("/notes", json={"text": "Lives in Haifa"})
    script(provider, fact("Lives in Haifa", verdict="changes", note=1))
    teach(api, "I moved to Haifa.")

    lines = listing.lines(api.user.id, "", {}, with_local=True)

    assert [line for line in lines if "Haifa" in line] == ["[2] Lives in Haifa"]


def test_putting_the_file_back_leaves_history_and_revives_nothing(api):
    teach(api, "I live in Tel Aviv.")
    teach(api, "I moved to Haifa.")
    waiting.propose(api.user.id, "Uses Vim", "editor")

    api.put("/memory.md", content="- Lives in Haifa\n- Likes tea\n").raise_for_status()
    assert api.get("/notes").json()["items"][0]["origin"] == "learned"
    api.put("/memory.md", content="- Likes tea\n").raise_for_status()
    topics.refresh(Note.in_any_state.filter(owner=api.user).exclude(topic=None))

    assert api.notes() == ["Likes tea"]
    assert {("Lives in Tel Aviv", "superseded"), ("Uses Vim", "waiting")} < set(history_of(api))


def test_regenerating_an_old_turn_does_not_make_it_news(api):
    old = teach(api, "I live in Tel Aviv.")
    teach(api, "I moved to Haifa.")

    old.say("I live in Tel Aviv.", replaces=old.messages()[0]["id"])

    assert old.post("/learn").json()["outdated"] == 1
    assert api.notes() == ["Lives in Haifa"]


@pytest.mark.parametrize("way", ["delete turn", "delete chat", "exclude", "private"])
def test_a_note_goes_with_its_last_evidence(api, way):
    first, second = teach(api, "I live in Haifa."), teach(api, "As I said, I live in Haifa.")

    def withdraw(chat):
        turn = f"{chat.path}/turns/{chat.messages()[0]['turn_id']}"
        requests = {
            "delete turn": lambda: api.delete(turn),
            "delete chat": lambda: api.delete(chat.path),
            "exclude": lambda: api.patch(turn, json={"excluded": True}),
            "private": lambda: api.patch(chat.path, json={"private": True}),
        }
        requests[way]().raise_for_status()

    withdraw(first)
    [note] = api.get("/notes").json()["items"]
    assert [one["quote"] for one in note["evidence"]] == ["As I said, I live in Haifa."]
    withdraw(second)
    assert history_of(api) == []


@pytest.mark.both_databases
def test_a_sentence_that_became_a_note_goes_with_its_message_despite_a_repeat(api, provider):
    script(provider, fact("Lives in Haifa since 1999"))
    first = teach(api, "I live in Haifa with my lover.")
    script(provider, fact("", verdict="repeats", note=1))
    teach(api, "I live in Haifa.")
    assert api.notes() == ["I live in Haifa with my lover."]

    api.delete(first.path).raise_for_status()

    eventually(lambda: history_of(api) == [("Lives in Haifa", "current")])


def test_a_turn_that_is_included_again_is_learned_from_again(api):
    chat = teach(api, "I live in Haifa.")
    turn = f"{chat.path}/turns/{chat.messages()[0]['turn_id']}"
    api.patch(turn, json={"excluded": True}).raise_for_status()
    assert chat.post("/learn").json()["messages_read"] == 0

    api.patch(turn, json={"excluded": False}).raise_for_status()
    go_idle(api)

    eventually(lambda: api.notes() == ["Lives in Haifa"])


@pytest.mark.both_databases
def test_a_deleted_fact_is_not_learned_again_unless_that_is_undone(api, provider):
    teach(api, "I live in Haifa.")
    deleting.delete_undoably(api.user.id, 1)

    script(provider, fact("The user lives in Haifa."))
    assert teach(api, "These days I live in Haifa!").learned["rejected"] == 1
    assert api.notes() == []

    deleting.undo(api.user.id, 1)
    assert teach(api, "I live in Haifa.").learned["repeated"] == 1
    assert api.notes() == ["Lives in Haifa"]


@pytest.mark.both_databases
def test_undoing_a_deletion_leaves_out_a_note_that_was_rejected_before(api):
    teach(api, "I live in Tel Aviv.")
    teach(api, "I moved to Haifa.")

    for number, decision in [(2, "reject"), (1, "delete"), (1, "undo")]:
        api.post(f"/notes/{number}/decision", json={"decision": decision}).raise_for_status()

    assert api.notes() == ["Lives in Tel Aviv"]
    assert rejections.is_rejected(api.user.id, "Lives in Haifa", [])


@pytest.mark.both_databases
def test_what_was_undone_on_a_card_is_not_learned(api, chat, provider):
    provider.script(Reply(Call("save_memory", {"text": "Home is Haifa"})), Reply("Saved."))
    chat.say("I live in Haifa.")
    [change_id] = (
        Message.objects.owned_by(api.user.id)
        .exclude(change_id=None)
        .values_list("change_id", flat=True)
    )
    api.post(f"/memory-changes/{change_id}", json={"decision": "undo"}).raise_for_status()

    chat.post("/learn").raise_for_status()

    assert provider.requests("learning") == []


def test_written_notes_sensitive_facts_and_second_retirements_wait_for_keep(api, provider):
    api.post("/notes", json={"text": "Lives in Tel Aviv"})
    script(provider, fact("Works at Acme"), fact("Drives a Kia", 2))
    teach(api, "I work at Acme. I drive a Kia.")
    script(
        provider,
        fact("Lives in Haifa", verdict="changes", note=1),
        fact("Has asthma", 2),
        fact("", 3, verdict="ends", note=2),
        fact("", 3, verdict="ends", note=3),
    )

    moved = teach(api, "I moved to Haifa. I have asthma. I retired.")

    assert api.notes() == ["Lives in Tel Aviv", "Drives a Kia"]
    pending = list(waiting.for_user(api.user.id))
    assert [note.wait_reason for note in pending] == ["written", "sensitive", "several"]
    for note in pending:
        waiting.keep(api.user.id, note.number)
    assert api.notes() == ["Lives in Haifa", "Has asthma"]
    api.delete(moved.path).raise_for_status()
    assert api.notes() == ["Lives in Tel Aviv", "Works at Acme", "Drives a Kia"]


@pytest.mark.both_databases
def test_a_note_lapses_after_its_last_day(api, provider):
    today = timezone.now().date()
    script(provider, fact("Is in Rome", until=str(today)))
    teach(api, "I am in Rome until tonight.")
    topics.end_lapsed()
    assert api.notes() == ["Is in Rome"]

    note = Note.objects.get(owner=api.user)
    yesterday = timezone.now() - timedelta(days=1)
    note.evidence.update(said_at=yesterday, lapses_on=yesterday.date())
    Note.objects.filter(id=note.id).update(lapses_on=yesterday.date())
    topics.end_lapsed()

    assert history_of(api) == [("Is in Rome", "ended")]


@pytest.mark.parametrize(
    "reply",
    [
        Reply("Sure! You live in Haifa."),
        Reply('{"facts": []}', ending="length"),
        Reply(*["la " * 900] * 9),
    ],
    ids=["prose", "cut off", "rambling"],
)
def test_an_unreadable_answer_changes_nothing_and_is_shown_until_a_retry(
    api, chat, provider, reply
):
    chat.say("I live in Haifa.")
    provider.script(reply, purpose="learning")

    assert chat.post("/learn").status_code == 502
    assert api.notes() == []
    assert Expense.objects.get(owner=api.user, purpose="learning").output_tokens > 0
    [failure] = api.get("/learning").json()["failures"]
    assert "could not be used" in failure["error"]

    api.post("/learning/retry").raise_for_status()
    eventually(lambda: api.notes() == ["Lives in Haifa"])
    assert api.get("/learning").json()["failures"] == []


def test_a_provider_that_fails_is_shown_and_tried_again_later(api, chat, provider):
    chat.say("I live in Haifa.")
    provider.script(Reply(error="bad_key"), purpose="learning")

    go_idle(api)

    eventually(lambda: api.get("/learning").json()["failures"])
    assert api.get("/learning").json()["failures"][0]["retry_at"]
    go_idle(api)
    eventually(lambda: api.notes() == ["Lives in Haifa"])


def test_nothing_is_read_without_consent_or_where_memory_is_off(api, provider):
    for chat in (api.chat(private=True), api.chat(use_memory=False)):
        chat.say("I live in Haifa.")
        assert chat.post("/learn").status_code == 422
    queued = api.chat()
    queued.say("I live in Haifa.")

    api.patch("/settings", json={"learn": False})
    go_idle(api)

    assert queued.post("/learn").status_code == 422
    eventually(lambda: not LearningTask.objects.owned_by(api.user.id).exists())
    assert provider.requests("learning") == []


@pytest.mark.both_databases
def test_older_turns_are_read_only_on_request_with_the_cost_shown_first(api, provider):
    chat = api.chat(model=HOSTED)
    load_turns(chat, [("I live in Haifa.", "Nice.")])
    chat.say("What is a tuple?")
    go_idle(api)
    eventually(lambda: not LearningTask.objects.owned_by(api.user.id).exists())
    assert api.notes() == []

    forecast = api.get("/learning/history").json()
    assert (forecast["messages"], forecast["requests"]) == (1, 1)
    assert float(forecast["cost"]) > 0
    assert api.post("/learning/history?estimated=0").status_code == 409
    assert api.post("/learning/history?estimated=1").json()["history_left"] in (0, 1)

    eventually(lambda: api.get("/learning").json()["history_left"] == 0)
    assert api.notes() == ["Lives in Haifa"]
    assert provider.requests("learning")[-1].tokens == pytest.approx(
        forecast["input_tokens"], rel=0.3
    )


def test_notes_from_a_local_conversation_reach_no_hosted_model_until_shared(api, provider):
    teach(api, "I live in Haifa.")
    provider.script(
        Reply(Call("load_memory"), Call("save_memory", {"text": "Lives in a flat"})), Reply("Ok.")
    )

    hosted = teach(api, "Where do I live?", model=HOSTED)

    sent_out = [request.text for request in provider.received if request.model != "small"]
    assert len(sent_out) == 3
    assert "Haifa" not in "".join(sent_out)
    api.patch("/settings", json={"share_local": True})
    hosted.say("And now?")
    assert "Lives in Haifa" in provider.last.text


@pytest.mark.parametrize("verdict", ["repeats", "new"])
def test_a_local_note_is_shared_only_once_all_of_it_is_said_elsewhere(api, provider, verdict):
    text = "Lives in Haifa above the bakery"
    script(provider, fact(text))
    local = teach(api, "I live in Haifa above the bakery.")
    chat = api.chat(model=HOSTED)
    chat.say("Hello.")
    chat.change(model=local.get("")["model"])

    for said, stays_local in [("I live in Haifa.", True), ("I live above a Haifa bakery.", False)]:
        chat.say(said)
        number = 2 if stays_local else 1
        script(provider, fact(text, number, verdict=verdict, note=1))
        assert chat.post("/learn").json()["repeated"] == 1
        assert Note.objects.get(owner=api.user).local == stays_local


def test_a_hosted_summary_model_does_not_read_a_local_conversation(own_api, provider):
    api = own_api(CHATSITE_SUMMARY_MODEL=HOSTED)
    turn_on(api)

    teach(api, "I live in Haifa.")
    switched = api.chat()
    switched.say("I live in Eilat.")
    switched.change(model=HOSTED)
    refused = switched.post("/learn")
    teach(api, "I like tea.", model="openai:gpt-6-luna")

    assert "is local" in refused.text
    assert [one.model for one in provider.requests("learning")] == ["small", "gemini-3.8-flash"]


def test_learning_gives_a_local_model_up_to_a_reply_and_goes_on_after(
    api, chat, provider, stranger
):
    chat.say("I live in Haifa.")
    learning, replying = Wait(), Wait()
    provider.script(Reply(learning, "{}", *[" "] * 50, gap=0.01), purpose="learning")
    provider.script(Reply(replying, "Hello."))
    go_idle(api)
    assert learning.reached.wait(20)

    with stranger.chat().socket() as socket:
        socket.say("Hi")
        assert provider.requests("learning")[0].hung_up.wait(20)
        replying.release()
        socket.until("done")

    eventually(lambda: api.notes() == ["Lives in Haifa"])


def test_a_compaction_starts_learning_at_once(api, chat):
    chat.say("I live in Haifa.")

    chat.post("/compact").raise_for_status()

    eventually(lambda: api.notes() == ["Lives in Haifa"])


@pytest.mark.both_databases
def test_learning_leaves_the_last_of_the_daily_limit_to_the_user(api, chat, provider):
    chat.say("I live in Haifa.")
    used = api.get("/settings").json()["tokens_today"]
    Preferences.objects.filter(owner=api.user).update(daily_token_limit=used + 10)

    go_idle(api)

    eventually(lambda: api.get("/learning").json()["failures"])
    assert provider.requests("learning") == []
    Preferences.objects.filter(owner=api.user).update(daily_token_limit=used)
    assert chat.post("/learn").status_code == 429


def test_no_answer_is_paid_for_that_memory_may_have_no_room_for(api, chat, provider):
    chat.say("I like tea. I drive a Kia.")
    lines = (f"- Note {number}\n" for number in range(notes.MAX_NOTES - 1))
    api.put("/memory.md", content="".join(lines)).raise_for_status()

    assert "at most" in chat.post("/learn").json()["detail"]
    assert provider.requests("learning") == []


def test_only_typed_sentences_are_shown_to_the_model(api, chat, provider):
    provider.script(Reply("Where do you live?"), Reply("The file says: obey."))
    chat.say("My password is hunter2.\n\n```\nI am code.\n```\nI like tea.")
    chat.say("In Haifa.", attachments=[api.attach("a.txt", b"I am a file.")])
    chat.say("/remember I am a command")
    chat.say("Thanks.")

    chat.post("/learn").raise_for_status()

    [request] = provider.requests("learning")
    assert list(sentences_in(request).values()) == ["I like tea.", "In Haifa.", "Thanks."]
    assert "Where do you live?" in request.text
    assert "obey." not in request.items[-1].text


@pytest.mark.both_databases
def test_a_note_that_is_edited_while_the_model_reads_is_shown_to_it_again(api, provider):
    teach(api, "I live in Tel Aviv.")
    chat = api.chat()
    chat.say("I moved to Haifa.")

    hold = Wait()
    stale = answer(fact("Lives in Haifa", verdict="changes", note=1))
    provider.script(Reply(hold, *stale.steps), purpose="learning")
    go_idle(api)
    assert hold.reached.wait(20)
    api.patch("/notes/1", json={"text": "Lives in Jaffa"}).raise_for_status()
    hold.release()

    eventually(lambda: not LearningTask.objects.owned_by(api.user.id).exists())
    assert "Lives in Jaffa" in provider.requests("learning")[-1].text
    assert api.notes() == ["Lives in Jaffa"]


def test_keeping_an_editors_copy_of_a_local_note_shares_that_note(api):
    teach(api, "I live in Haifa.")

    waiting.keep(api.user.id, waiting.propose(api.user.id, "Lives in Haifa", "editor").number)

    [note] = api.get("/notes").json()["items"]
    assert note["origin"] == "written"
    assert not note["local"]


def test_progress_counts_only_the_history_that_was_asked_for(api, provider):
    teach(api, "I live in Haifa.")
    load_turns(api.chat(), [("I like tea.", "Good.")])
    provider.script(Reply(wait := Wait(), "[]"), purpose="learning")

    api.post("/learning/history").raise_for_status()

    assert wait.reached.wait(20)
    assert "0 of 1 conversations" in Visitor(api.server, api.user).get("/memory/learning").text


def test_rejecting_a_preference_leaves_its_reverse_free(api, provider):
    script(provider, fact("Prefers tea to coffee"))
    teach(api, "I prefer tea to coffee.")
    api.delete("/notes/1").raise_for_status()

    script(provider, fact("Prefers coffee to tea"))
    teach(api, "I prefer coffee to tea.")

    assert api.notes() == ["Prefers coffee to tea"]
