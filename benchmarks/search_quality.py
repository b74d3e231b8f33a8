"""Measure search's recall@10 on public data sets, by words alone and with embeddings."""

import argparse
import asyncio
import uuid
from pathlib import Path
from statistics import mean

from django.conf import settings
from django.contrib.auth.models import User

from benchmarks.loading import load_conversation
from benchmarks.recall_data import DATA_SETS, History, Line, Question, locomo
from conversations.providers.catalog import Catalog
from conversations.search import embedder
from conversations.services import search as search_service

# Each entry is an English message and a Hebrew question about it. A model wrote them for this
# benchmark.
ACROSS_LANGUAGES = [
    ("My passport expires in November, so I must renew it.", "מתי פג תוקף הדרכון שלי?"),
    ("The dentist moved my appointment to Thursday.", "לאיזה יום הוזז התור לרופא השיניים?"),
    ("We rented an apartment on the fourth floor.", "באיזו קומה הדירה ששכרנו?"),
    ("I am allergic to peanuts and sesame.", "למה אני אלרגי?"),
    ("The database backup runs every night at two.", "מתי רץ הגיבוי של מסד הנתונים?"),
    ("My sister works as a nurse in a hospital.", "במה אחותי עובדת?"),
    ("The car needs new brakes before winter.", "מה צריך להחליף במכונית?"),
    ("Our flight to Lisbon leaves at six in the morning.", "באיזו שעה הטיסה שלנו?"),
    ("The bank approved the mortgage at four percent.", "מה הריבית על המשכנתא?"),
    ("I planted tomatoes and basil on the balcony.", "מה שתלתי במרפסת?"),
]

# For each stored history: its owner, the label of each message by id, and its questions.
LoadedHistories = list[tuple[User, dict[int, str], list[Question]]]


def across_languages(folder: Path) -> list[History]:
    """Return one LoCoMo history with the English messages added, and the Hebrew questions."""
    background = locomo(folder)[0].conversations
    created_at = background[0][0].created_at
    planted = [[Line(text, "user", text, created_at)] for text, _question in ACROSS_LANGUAGES]
    questions = [Question(question, {text}) for text, question in ACROSS_LANGUAGES]
    return [History(background + planted, questions)]


def load(histories: list[History]) -> LoadedHistories:
    """Store each history under a new user, so that a search sees only that history."""
    loaded = []
    for history in histories:
        owner = User.objects.create_user(uuid.uuid4().hex)
        labels: dict[int, str] = {}
        for lines in history.conversations:
            _conversation, new_labels = load_conversation(owner, lines)
            labels |= new_labels
        loaded.append((owner, labels, history.questions))
    return loaded


async def recall_at_ten(loaded: LoadedHistories) -> float:
    """Return the mean percentage of a question's evidence that is in its first ten results."""
    shares = []
    for owner, labels, questions in loaded:
        for question in questions:
            results = (await search_service.search(owner.id, question.text, 10)).items
            found = {labels[result.message_id] for result in results}
            shares.append(len(found & question.evidence) / len(question.evidence))
    return 100 * mean(shares)


async def measure(data_sets: dict[str, LoadedHistories], model: str) -> None:
    for name, loaded in data_sets.items():
        count = sum(len(questions) for _owner, _labels, questions in loaded)
        print(f"{name}, {count:,} questions, words alone: {await recall_at_ten(loaded):.1f}")
    settings.CHATSITE_EMBEDDING_MODEL = model
    catalog = await asyncio.to_thread(Catalog.load)
    spec = catalog.embedding_model
    if spec:
        while await embedder.embed_next_batch(spec):
            pass
        for name, loaded in data_sets.items():
            print(f"{name}, with embeddings: {await recall_at_ten(loaded):.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the three data sets")
    parser.add_argument("--embeddings", default="", help="a model, as CHATSITE_EMBEDDING_MODEL")
    options = parser.parse_args()
    readers = {**DATA_SETS, "Hebrew question, English answer": across_languages}
    data_sets = {name: load(read(options.folder)) for name, read in readers.items()}
    asyncio.run(measure(data_sets, options.embeddings))


if __name__ == "__main__":
    main()
