"""Measure search's recall@10 on public data sets over HTTP, by words alone and by meaning.

It also measures recall from other conversations, on the same stored histories.
"""

import argparse
import time
from collections import Counter
from dataclasses import dataclass
from pathlib import Path
from statistics import mean

from benchmarks import recall_data
from benchmarks.automatic_recall import request_for
from benchmarks.loading import load_conversation
from benchmarks.recall_data import History
from benchmarks.site import BUILTIN_MODEL, embed_everything, new_client, restart_with, running_site
from conversations.search import passages
from tests.support.clients import Api, Chat
from tests.support.server import Server


@dataclass(frozen=True)
class Stored:
    """A history that has been stored under a user of its own, and the questions about it."""

    api: Api
    # The label of each message, by the message's id.
    labels: dict[int, str]
    history: History


def store(server: Server, history: History) -> Stored:
    api = new_client(server)
    labels: dict[int, str] = {}
    for lines in history.conversations:
        labels |= load_conversation(api.user, lines)[1]
    api.patch("/settings", json={"recall_everywhere": True, "share_local": True}).raise_for_status()
    return Stored(api, labels, history)


def asked_again(stored: list[Stored], histories: list[History]) -> list[Stored]:
    """Return histories that are stored already, with other questions."""
    return [
        Stored(each.api, each.labels, history)
        for each, history in zip(stored, histories, strict=True)
    ]


def store_all(server: Server, folder: Path) -> dict[str, list[Stored]]:
    readers = {
        **recall_data.DATA_SETS,
        "LongMemEval, mixed": recall_data.longmemeval_mixed,
        "Hebrew on English, with distractors": recall_data.hebrew_on_both,
    }
    sets = {
        name: [store(server, history) for history in read(folder)] for name, read in readers.items()
    }
    for name, source, read in [
        ("What the assistant said", "LongMemEval", recall_data.assistant_said),
        ("Hebrew on English", "LoCoMo", recall_data.hebrew_on_english),
        ("English on Hebrew", "HeQ", recall_data.english_on_hebrew),
    ]:
        sets[name] = asked_again(sets[source], read(folder))
    return sets


def measure_search(sets: dict[str, list[Stored]]) -> None:
    searched_by: Counter[str] = Counter()
    for name, histories in sets.items():
        shares = []
        for stored in histories:
            for question in stored.history.questions:
                response = stored.api.get("/search", params={"q": question.text, "limit": 10})
                found = {stored.labels[item["message_id"]] for item in response.json()["items"]}
                shares.append(len(found & question.evidence) / len(question.evidence))
                searched_by[response.headers["X-Searched-By"]] += 1
        print(f"  Recall@10, {name}, {len(shares):,} questions: {100 * mean(shares):.1f}")
    print(f"  Fell back on words: {searched_by['fallback']} of {searched_by.total():,} searches")


def recalled_for(chat: Chat, message: str) -> str:
    """Return the text that this message would recall from other conversations."""
    return request_for(chat, message).get("elsewhere", "")


def has_a_passage_in(recalled: str, text: str) -> bool:
    return any(text[start:end].strip() in recalled for start, end in passages.spans_of(text))


def measure_recall(sets: dict[str, list[Stored]], folder: Path) -> None:
    everyday = recall_data.everyday_prompts(folder)
    for name in (*recall_data.DATA_SETS, "Hebrew on English"):
        shares = []
        opened = []
        for stored in sets[name]:
            history = stored.history
            texts = {line.label: line.text for lines in history.conversations for line in lines}
            chat = stored.api.chat(title="")
            for question in history.questions:
                recalled = recalled_for(chat, question.text)
                shares.append(
                    mean(has_a_passage_in(recalled, texts[label]) for label in question.evidence)
                )
            opened += [bool(recalled_for(chat, prompt)) for prompt in everyday]
        print(
            f"  Recalled from other conversations, {name}: {100 * mean(shares):.1f}, "
            f"opening on {mean(opened):.0%} of everyday prompts"
        )


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the data sets")
    parser.add_argument("--embeddings", default=BUILTIN_MODEL, help="as CHATSITE_EMBEDDING_MODEL")
    options = parser.parse_args()
    with running_site() as (api, _provider):
        sets = store_all(api.server, options.folder)
        print("Words alone")
        measure_search(sets)
        measure_recall(sets, options.folder)
        started = time.monotonic()
        embed_everything(options.embeddings)
        restart_with(api.server, options.embeddings)
        print(f"By meaning, after {time.monotonic() - started:.0f} s of embedding")
        measure_search(sets)
        measure_recall(sets, options.folder)


if __name__ == "__main__":
    main()
