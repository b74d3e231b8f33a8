"""Measure how often learning shows the model the note that a sentence updates.

No model can update a note that it is not shown, so this is a ceiling for all of them.
"""

import asyncio
import json
import random
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from datetime import UTC, timedelta
from functools import cache, partial
from itertools import product
from pathlib import Path
from statistics import median
from typing import Any
from unittest import mock

from django.conf import settings
from django.db import transaction
from django.utils import timezone

from benchmarks.learning_quality import store_earlier_notes, store_message, turn_learning_on
from benchmarks.learning_scores import Share
from benchmarks.site import (
    BUILTIN_MODEL,
    embedding_each_text_once,
    new_client,
    restart_with,
    running_site,
)
from conversations import prompts
from conversations.learning import candidates, question
from conversations.learning.question import Question, Room
from conversations.learning.unread import Typed
from conversations.providers import embeddings
from conversations.search import note_vectors
from conversations.token_count import estimate
from memory import notes, relevance
from memory.learned import Quotation
from memory.models import Note
from tests.support.clients import Api
from tests.support.learning import answer, extract_with, fact, notes_in
from tests.support.provider import Reply, ScriptedProvider
from tests.support.server import Server

DATA = json.loads(Path(__file__).with_name("learning_updates.json").read_text(encoding="utf-8"))
LANGUAGES = ("en", "he")
SIZES = (50, 500, 5_000)
BUDGETS = (32_000, 3_000)
# A memory of 50 notes has room for only this many updates' notes and look-alikes.
UPDATES_IN_A_SMALL_MEMORY = 10
SENTENCES_IN_A_LONG_MESSAGE = 20


@dataclass(frozen=True)
class Memory:
    """One user's notes. Those to be updated are in `language`, and the rest are in both."""

    api: Api
    language: str
    updates: list[dict[str, dict[str, str]]]
    notes: list[Note]

    def old_notes_by_sentence(self, said_in: str) -> dict[str, str]:
        return {one[said_in]["sentence"]: one[self.language]["note"] for one in self.updates}


def other_notes(count: int) -> list[str]:
    """Fill in the templates until there are this many different notes, in both languages."""
    rng = random.Random(1)
    texts: dict[str, None] = {}
    while len(texts) < count:
        language = rng.choice(LANGUAGES)
        words = {slot: rng.choice(choices) for slot, choices in DATA["words"][language].items()}
        texts[rng.choice(DATA["templates"][language]).format(**words)] = None
    return list(texts)


def store_memory(server: Server, size: int, language: str, updates: list[Any]) -> Memory:
    api = new_client(server)
    owner_id = api.user.id
    store_earlier_notes(api, [update[language]["note"] for update in updates])
    texts = [update[code]["look_alike"] for update in updates for code in LANGUAGES]
    texts += other_notes(size - len(updates) - len(texts))
    with transaction.atomic():
        numbers = notes.take_numbers(owner_id, len(texts))
        Note.objects.bulk_create(
            Note(owner_id=owner_id, number=number, text=text, fingerprint=notes.fingerprint(text))
            for number, text in zip(numbers, texts, strict=True)
        )
    # The newer note wins a tie, so the notes to be updated must be neither the newest nor oldest.
    rng = random.Random(1)
    stored = list(notes.for_user(owner_id).order_by("number"))
    for note in stored:
        note.updated_at = timezone.now() - timedelta(days=rng.uniform(30, 400))
    Note.objects.bulk_update(stored, ["updated_at"], batch_size=200)
    return Memory(api, language, updates, stored)


def in_groups(items: list[Any], size: int) -> list[list[Any]]:
    return [items[start : start + size] for start in range(0, len(items), size)]


def store_memories(server: Server, size: int) -> list[Memory]:
    updates = DATA["updates"]
    groups = in_groups(updates, UPDATES_IN_A_SMALL_MEMORY) if size == SIZES[0] else [updates]
    return [store_memory(server, size, *pair) for pair in product(LANGUAGES, groups)]


@contextmanager
def ranking_each_sentence_once() -> Iterator[None]:
    """Reuse one memory's rankings and sizes, which do not depend on the budget or the message."""
    ranked = relevance.ranked
    known: dict[str, list[Note]] = {}

    def rank_once(stored: list[Note], text: str, closeness: relevance.Closeness) -> list[Note]:
        if text not in known:
            known[text] = ranked(stored, text, closeness)
        return known[text]

    with (
        mock.patch.object(relevance, "ranked", rank_once),
        mock.patch.object(candidates, "size_of", cache(candidates.size_of)),
    ):
        yield


async def requests_for(memory: Memory, sentences: list[str], budget: int) -> list[Question]:
    """Divide a message into requests as a pass does, each with the notes that it shows."""
    room = Room.within(budget)
    max_sentences = room.max_sentences(sum(map(candidates.size_of, memory.notes)))
    message = Typed(tuple(Quotation(0, 0, text, timezone.now()) for text in sentences))
    requests = []
    for [part] in question.split([message], max_sentences, room):
        asked = [quotation.text for quotation in part.quotations]
        chosen = await candidates.choose(memory.api.user.id, memory.notes, asked, room.for_notes)
        requests.append(Question([part], chosen))
    return requests


async def measure_candidates(memories: list[Memory], method: str) -> None:
    """Print a row for each budget and length of message."""
    conditions = list(product(BUDGETS, (1, SENTENCES_IN_A_LONG_MESSAGE)))
    found: Counter[tuple[int, int, str, str]] = Counter()
    counts_shown: dict[tuple[int, int], list[int]] = {condition: [] for condition in conditions}
    tokens: dict[tuple[int, int], list[int]] = {condition: [] for condition in conditions}
    for memory in memories:
        with ranking_each_sentence_once():
            for (budget, length), said_in in product(conditions, LANGUAGES):
                old_notes = memory.old_notes_by_sentence(said_in)
                for message in in_groups(list(old_notes), length):
                    for request in await requests_for(memory, message, budget):
                        shown = {note.text for note in request.notes}
                        found[budget, length, said_in, memory.language] += sum(
                            old_notes[one.text] in shown for one in request.quotations
                        )
                        tokens[budget, length].append(
                            estimate(prompts.LEARNING + request.as_text(UTC))
                        )
                        counts_shown[budget, length].append(len(shown))
    for budget, length in conditions:
        directions = [("en", "en"), ("he", "he"), ("he", "en"), ("en", "he")]
        shares = [found[budget, length, *pair] / len(DATA["updates"]) for pair in directions]
        print(
            f"| {len(memories[0].notes):,} | {method} | {budget:,} "
            f"| {'Alone' if length == 1 else 'Among others'} "
            f"| {median(counts_shown[budget, length]):,.0f} "
            f"| {median(tokens[budget, length]):,.0f} |",
            *(f"{share:.0%} |" for share in shares),
            flush=True,
        )


async def measure_all_candidates(memories: dict[int, list[Memory]], model: str) -> None:
    settings.CHATSITE_EMBEDDING_MODEL = model
    await embeddings.prepare()
    if bool(model) != bool(await embeddings.ready_model()):
        raise SystemExit("The embedding model did not switch, so the rows would be mislabelled.")
    await note_vectors.embed_waiting()
    for of_one_size in memories.values():
        await measure_candidates(of_one_size, "Meaning" if model else "Words")


def answer_perfectly(sentence: str, old_note: str, request: Any) -> Reply:
    """Replace the old note if the request shows it. Otherwise the fact can only look new."""
    if number := notes_in(request).get(old_note):
        return answer(fact(sentence, verdict="changes", note=number))
    return answer(fact(sentence))


def is_sent(text: str, api: Api, provider: ScriptedProvider) -> bool:
    """Send a note's own words as a message, and return whether the note went with them."""
    api.chat().say(text)
    # A learned note is followed by its date.
    return f"{text} (" in provider.last.text


def measure_next_requests(memories: list[Memory], provider: ScriptedProvider) -> None:
    """Learn each update through the server, in alternate languages, and read the next request."""
    sent_before = 0
    sent_after: dict[str, list[bool]] = {state: [] for state in Note.State.values}
    for memory in memories:
        api = memory.api
        turn_learning_on(api)
        for number, update in enumerate(memory.updates):
            old_note = update[memory.language]["note"]
            sentence = update[LANGUAGES[number % 2]]["sentence"]
            sent_before += is_sent(old_note, api, provider)
            extract_with(provider, partial(answer_perfectly, sentence, old_note))
            outcomes = store_message(api, sentence).post("/learn").raise_for_status().json()
            state = notes.in_any_state(api.user.id).get(text=old_note).state
            sent_after[state].append(is_sent(old_note, api, provider))
            if state == Note.State.CURRENT:
                causes = [outcome for outcome, count in outcomes.items() if count]
                causes.remove("messages_read")
                print(f"Still current: {old_note!r} after {sentence!r}:", *causes)
    total = sum(len(memory.updates) for memory in memories)
    print(f"Old notes sent before their update: {Share(sent_before, total)}")
    for state in (Note.State.SUPERSEDED, Note.State.CURRENT):
        sent = sent_after[state]
        print(f"Old notes that were {state} after it, and were sent: {Share(sum(sent), len(sent))}")


def main() -> None:
    with running_site() as (api, provider):
        memories = {size: store_memories(api.server, size) for size in SIZES}
        api.server.stop()
        print("| Notes | By | Budget | Update | Shown | Tokens | en | he | he on en | en on he |")
        with embedding_each_text_once():
            for model in ("", BUILTIN_MODEL):
                asyncio.run(measure_all_candidates(memories, model))
        restart_with(api.server, BUILTIN_MODEL)
        measure_next_requests(memories[500], provider)


if __name__ == "__main__":
    main()
