"""With the built-in embedding model, notes are found across languages, and never lost to it."""

from functools import partial

import numpy as np
import pytest

from conversations.search import note_vectors
from memory import deleting, notes
from memory.models import NoteVector
from tests.support.conversations import result_of
from tests.support.server import eventually, run


@pytest.mark.any_database
def test_notes_are_picked_and_their_duplicates_shown_across_languages(
    own_api, by_meaning, provider
):
    api = own_api(**by_meaning)
    facts = ["The user has a dog named Luna", "המשתמש אלרגי לבוטנים", "The user is vegetarian"]
    filler = [f"Server {number} is restarted by the deployment script" for number in range(60)]
    for text in facts:
        api.post("/notes", json={"text": text})
    api.put("/memory.md", content="\n".join(facts + filler))

    def notes_sent_with(message):
        api.chat(context_tokens=3000).say(message)
        return provider.last.items[-1].text

    # A reply goes by words while the model is loading, or if the machine is busy.
    eventually(lambda: "Luna" in notes_sent_with("איך קוראים לכלב שלי?"))
    eventually(lambda: "בוטנים" in notes_sent_with("Can I eat peanut butter?"))
    assert "Luna" not in notes_sent_with("When does the deployment script run?")

    def first_note_about(query):
        return result_of(api.chat(), provider, "load_memory", query=query)["content"].split("\n")[0]

    eventually(lambda: first_note_about("חיית מחמד") == "[1] The user has a dog named Luna")

    def notes_shown_on_saving(text):
        result = result_of(api.chat(), provider, "save_memory", text=text)
        assert set(api.notes()) == {text, *facts, *filler}
        api.post(f"/memory-changes/{result['change_id']}", json={"decision": "undo"})
        return result["content"].split("\n")[2:]

    for text in ("המשתמש צמחוני", "המשתמש כבר לא צמחוני"):
        assert eventually(partial(notes_shown_on_saving, text)) == ["[3] The user is vegetarian"]


@pytest.mark.both_databases
def test_a_vector_follows_its_notes_text_and_goes_with_it(builtin_encoder, new_user):
    owner_id = new_user().id
    stranger_id = new_user().id
    notes.add(stranger_id, "Has a dog too")
    note = notes.add(owner_id, "Has a dog")
    vectors = NoteVector.objects.filter(note_id=note.id)

    def closeness():
        return run(note_vectors.closeness_to_text(owner_id, "יש לו כלב", seconds=60))

    assert closeness()[note.id] > 0.7, "A note that is waiting to be embedded is compared too"
    run(note_vectors.embed_waiting())
    assert vectors.exists()
    assert closeness().keys() == {note.id}
    assert closeness()[note.id] > 0.7

    notes.reword(note, "The invoices are paid monthly")
    # A vector that was being computed while the note changed arrives too late.
    note_vectors._store(owner_id, [note], np.ones((1, 384), np.float32))
    assert not vectors.exists()
    run(note_vectors.embed_waiting())
    assert closeness()[note.id] < 0.3
    assert run(note_vectors.closeness_to_text(owner_id, "invoices", seconds=1e-9)) == {}

    deleting.delete(owner_id, note.number)
    assert not vectors.exists()
