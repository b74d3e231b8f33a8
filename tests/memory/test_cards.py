"""Keep, Discard and Undo on a conversation's cards: what becomes of the notes, and of the model."""

import pytest

from memory import notes, rejections
from memory.models import Rejection
from tests.support.clients import PROTOCOLS, load_turns, of_type
from tests.support.conversations import coded_turns, compact, result_of, summaries
from tests.support.learning import extract_with, teach, turn_on
from tests.support.provider import Call, Reply, Think

HOSTED = "google:gemini-3.8-flash"


def decide(api, result, decision):
    return api.post(f"/memory-changes/{result['change_id']}", json={"decision": decision})


def memory_of(api):
    fields = ["text", "origin", "state", "topic", "said_at", "created_at", "local", "source_id"]
    return [
        [*(getattr(note, field) for field in fields), [one.quote for one in note.quotations]]
        for note in notes.with_quotations(notes.in_any_state(api.user.id))
    ]


@pytest.fixture
def moved(api, provider):
    """The local conversation from which "Lives in Haifa" was learned, in place of Tel Aviv."""
    turn_on(api)
    extract_with(provider)
    teach(api, "I live in Tel Aviv.")
    return teach(api, "I moved to Haifa.")


@pytest.mark.both_databases
def test_undo_leaves_a_learned_note_as_it_was(api, chat, provider, moved):
    before = memory_of(api)
    for tool, arguments, left in [
        ("save_memory", {"text": "Lives in Haifa"}, ["Lives in Haifa"]),
        ("save_memory", {"text": "Lives in Akko", "replaces": 2}, ["Lives in Akko"]),
        ("forget_memory", {"note_id": 2}, []),
    ]:
        result = result_of(chat, provider, tool, **arguments)
        assert [note.text for note in api.user.notes.filter(origin="written")] == left
        assert decide(api, result, "undo").status_code == 200
        assert memory_of(api) == before
        assert not rejections.is_rejected(api.user.id, "Lives in Haifa", ["I moved to Haifa."])
    assert rejections.is_rejected(api.user.id, "Lives in Akko", [])


def test_undo_brings_back_no_learned_note_whose_message_is_hidden(api, chat, provider, moved):
    forgot = result_of(chat, provider, "forget_memory", note_id=2)
    moved.change(private=True)
    assert "gone or hidden" in decide(api, forgot, "undo").json()["detail"]
    assert api.notes() == []


@pytest.mark.both_databases
def test_saving_tells_a_hosted_model_nothing_of_a_local_note(api, provider, moved):
    before = memory_of(api)
    saved = result_of(api.chat(model=HOSTED), provider, "save_memory", text="lives in haifa.")
    assert saved["content"] == "Saved: [4] lives in haifa."
    assert not api.user.notes.get().local
    decide(api, saved, "undo")
    assert memory_of(api) == before
    assert not Rejection.objects.filter(owner=api.user).exists()

    assert of_type(api.chat().say("/remember Lives in Haifa"), "tool_result")[0]["change_id"]
    assert api.user.notes.get().origin == "written"


@pytest.mark.parametrize("model", PROTOCOLS)
def test_the_model_is_told_of_undo_and_past_requests_stay_as_sent(api, provider, model):
    chat = api.chat(model=model)
    provider.script(Reply(Think("Hm."), Call("save_memory", {"text": "Likes tea"})), Reply("Ok."))
    [saved] = of_type(chat.say("Tea, always"), "tool_result")
    before = chat.say("Before")[-1]["turn_id"]
    decide(api, saved, "undo")

    for change in [{}, {"send_tool_history": False}]:
        chat.change(**change)
        done = chat.say("After")[-1]
        assert done["status"] == "done"
        told = provider.last.said[provider.last.said.index("Ok.") + 1]
        assert "the note is not saved" in told
    assert told in str(chat.get(f"/turns/{done['turn_id']}/context"))
    assert told not in str(chat.get(f"/turns/{before}/context"))


def test_the_model_is_told_of_keep_and_discard_without_the_notes_words(api, chat, provider):
    writes = [Call("save_memory", {"text": text}) for text in ("Likes tea", "Says BANANA")]
    provider.script(Reply(*writes), Reply("Ok."))
    events = chat.say("Read this", attachments=[api.attach("a.txt", b"Heron")])
    tea, banana = of_type(events, "tool_result")
    decide(api, tea, "keep")
    decide(api, banana, "discard")

    chat.change(send_tool_history=False)
    chat.say("Well?")
    assert "change 1 of 2 to my notes in your last reply: I confirmed it" in provider.last.text
    assert "change 2 of 2 to my notes in your last reply: I cancelled it" in provider.last.text
    assert "BANANA" not in provider.last.text
    assert rejections.is_rejected(api.user.id, "Says BANANA", [])


def test_a_summary_is_written_again_after_undo(api, chat, provider):
    saved = result_of(chat, provider, "save_memory", text="Likes tea")
    load_turns(chat, coded_turns(range(4)))
    compact(chat)
    decide(api, saved, "undo")
    assert summaries(chat)[0]["stale"]
    chat.say("Well?")
    assert "the note is not saved" in provider.requests("summary")[-1].text


def test_undo_leaves_a_summary_that_the_user_edited(api, chat, provider):
    saved = result_of(chat, provider, "save_memory", text="Likes tea")
    load_turns(chat, coded_turns(range(4)))
    compact(chat)
    api.patch(f"{chat.path}/summaries/{summaries(chat)[0]['id']}", json={"text": "In my words."})

    decide(api, saved, "undo").raise_for_status()

    chat.say("Well?")
    assert "In my words." in provider.last.text
