"""With the built-in model, search and recall cross languages, and deletion reaches its vectors."""

import pytest
from django.db.models import Q

from conversations.models import Conversation, Embedding, VocabularyWord
from conversations.providers import embeddings
from conversations.search import query_embedder, relevant, signatures, vocabulary
from conversations.search.embedder import Embedder
from conversations.search.hits import Scope
from conversations.services import search as search_service
from tests.support.clients import load_turns
from tests.support.commands import output_of
from tests.support.server import run

SAID = [
    "The invoice queue will run on Redis with three workers.",
    "We deploy everything on Kubernetes now.",
    "My passport expires in November.",
    "אחותי עובדת כאחות בבית חולים בחיפה",
    "העברנו את האתר לפוסטגרס בשבוע שעבר",
    "Good morning! I planted tomatoes on the balcony.",
    "We decided to go hiking on Sunday.",
    "The printer on the second floor is out of paper.",
]


@pytest.fixture
def owner(api, builtin_encoder):
    for text in SAID:
        load_turns(api.chat(), [(text, "Noted.")])
    run(Embedder().embed_waiting())
    return api.user.id


def found(owner, query):
    results = run(search_service.search(owner, query, 10))
    assert results.by_meaning
    return results.items


def recalled(owner, message):
    meaning = run(query_embedder.embed_query(owner, message))
    hits = relevant.best_hits(
        message, Scope(owner), meaning, None, only_if_relevant=True, strict=True
    )
    return [hit.text for hit in hits]


def test_a_query_is_found_in_the_other_language_by_sound_and_despite_a_typo(owner, stranger):
    for query, expected, highlighted in [
        ("מתי פג הדרכון שלי?", 2, "passport"),
        ("Where does my sister work?", 3, "אחותי"),
        ("מה החלטנו על תור החשבוניות?", 0, "invoice"),
        ("בקוברנטיס", 1, "Kubernetes"),
        ("postgres", 4, "לפוסטגרס"),
        ("kuberentes", 1, "Kubernetes"),
        ("pritner", 7, "printer"),
    ]:
        best = found(owner, query)[0]
        assert best.snippet == SAID[expected], query
        assert highlighted in [text for text, is_marked in best.pieces() if is_marked], query
    for unknown in ("zebra", "ג׳ירפה", "88231", "asdfgh"):
        assert found(owner, unknown) == [], unknown
    assert found(stranger.user.id, "דרכון") == []


def test_recall_crosses_languages_and_stays_shut_for_everyday_messages(owner):
    passages = recalled(owner, "מתי פג הדרכון שלי?")
    assert passages[0] == SAID[2]
    assert set(passages) <= {SAID[2], "Noted."}
    assert recalled(owner, "מה החלטנו על תור החשבוניות?")[0] == SAID[0]
    for message in ("Good morning", "בוקר טוב", "Write a poem about the sea", "מה בירת צרפת?"):
        assert recalled(owner, message) == [], message


@pytest.mark.both_databases
def test_reindex_embeds_files_and_private_conversations_too(api, builtin_encoder):
    lease = api.attach("lease.txt", b"The apartment has two bedrooms and a garden.")
    api.chat(private=True).say("Keep this", attachments=[lease])
    assert "Embedded" in output_of("reindex")
    assert found(api.user.id, "כמה חדרי שינה יש בדירה?")[0].file_name == "lease.txt"


@pytest.mark.both_databases
def test_a_word_is_forgotten_with_the_last_passage_that_holds_it(api, owner):
    later = api.chat(title="Passport")
    load_turns(later, [("A new passport", "Noted.")])
    run(Embedder().embed_waiting())
    found(owner, "passport")
    Conversation.objects.filter(~Q(id=later.id), owner_id=owner).delete()

    vocabulary.forget_unused()
    signatures.forget_deleted()
    kept = VocabularyWord.objects.owned_by(owner).values_list("spelt", flat=True)
    assert set(kept) == {"new", "passport", "noted"}
    model = run(embeddings.ready_model()).key
    assert set(run(signatures.of_words(owner, model, 384)).labels) == set(kept)
    in_memory = run(signatures.of_passages(owner, model, 384))
    assert len(in_memory.ids) == Embedding.objects.owned_by(owner).count() == 3
    assert found(owner, "דרכון")[0].snippet == "A new passport"


def test_memory_holds_a_limited_number_of_signatures(owner, stranger, monkeypatch):
    load_turns(stranger.chat(), [("A giraffe", "Tall")])
    run(Embedder().embed_waiting())
    monkeypatch.setattr(signatures, "MAX_SIGNATURES", 10)
    assert found(owner, "דרכון")[0].snippet == SAID[2]
    assert found(stranger.user.id, "giraffe")[0].snippet == "A giraffe"
    assert signatures.count_in_memory() <= 10
    assert found(owner, "דרכון")[0].snippet == SAID[2]
