import pytest
from django.utils import timezone

from conversations.models import Passage, Turn
from conversations.search import catching_up, indexer, passages
from memory.text.analysis_process import analyse_each
from tests.support.clients import load_turns, words
from tests.support.provider import Reply
from tests.support.server import eventually

LONG = f"{words(6_000)} 犀牛 quokka"


def starts_of(turn_id):
    stored = Passage.objects.filter(message__turn=turn_id, message__position=1)
    return list(stored.order_by("slot").values_list("start", flat=True))


@pytest.mark.both_databases
def test_a_long_turn_is_found_by_its_last_word_as_soon_as_it_is_done(api, chat, provider):
    provider.script(Reply(LONG))
    turn_id = chat.say("Go on")[-1]["turn_id"]
    assert len(api.search("quokka")) == 1
    assert starts_of(turn_id) == [start for start, _end in passages.spans_of(LONG)]
    assert Turn.objects.get(id=turn_id).index_after is None


@pytest.mark.both_databases
def test_a_turn_that_a_crash_left_half_indexed_gets_each_passage_once(api, chat):
    [turn_id] = load_turns(chat, [("Go on", LONG)])
    Passage.objects.filter(message__turn=turn_id, start__gt=5_000).delete()
    assert api.search("quokka") == []

    Turn.objects.filter(id=turn_id).update(index_after=timezone.now())
    eventually(Turn.objects.filter(id=turn_id, index_after=None).exists)
    assert len(api.search("quokka")) == 1
    assert starts_of(turn_id) == [start for start, _end in passages.spans_of(LONG)]


@pytest.mark.both_databases
def test_a_long_text_gets_the_same_terms_from_the_subprocess_as_a_short_one_does_in_place():
    texts = ["הכלבים רצו\u2028getUserName in src/app.py", "犀牛 😀 ", "", "x\r\n" * 9] * 500
    in_place = [next(analyse_each([text])) for text in texts]
    assert list(analyse_each(texts)) == in_place


@pytest.mark.both_databases
def test_a_turn_that_cannot_be_indexed_holds_up_no_other(api, chat, monkeypatch, caplog):
    faulty_id, sound_id = load_turns(chat, [("Faulty", "Ok"), ("Sound", "Ok")])
    Passage.objects.filter(message__turn__in=[faulty_id, sound_id]).delete()
    for turn_id in (faulty_id, sound_id):
        Turn.objects.filter(id=turn_id).update(index_after=catching_up.in_a_while())
    entries_of_message = indexer.entries_of_message

    def failing(owner_id, message):
        if message.content == "Faulty":
            raise ValueError("A bug")
        return entries_of_message(owner_id, message)

    monkeypatch.setattr(indexer, "entries_of_message", failing)
    catching_up.index_now([chat.id])
    assert len(api.search("sound")) == 1
    assert Turn.objects.get(id=faulty_id).index_after is not None
    assert f"Indexing turn {faulty_id} failed" in caplog.text
