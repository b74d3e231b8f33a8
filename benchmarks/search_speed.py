"""Time search over HTTP for a user with many messages, and a turn that recalls from them."""

import argparse
import math
import random
import time
from pathlib import Path
from statistics import median, quantiles

from django.conf import settings
from django.db import connection, transaction

from benchmarks.recall_data import DATA_SETS, Line
from benchmarks.site import BUILTIN_MODEL, embed_everything, new_client, restart_with, running_site
from conversations.models import Conversation, Message, Turn
from tests.support.clients import Api, index_messages

MESSAGES_PER_CONVERSATION = 40
_CONVERSATIONS_PER_TRANSACTION = 50
_FEW_MESSAGES = 1_000


def store_messages(api: Api, corpus: list[Line], count: int, rng: random.Random) -> None:
    """Store at least `count` messages for the user, as runs from random places in the corpus.

    Each conversation has a single turn, because search does not depend on how turns are arranged.
    """
    conversations = math.ceil(count / MESSAGES_PER_CONVERSATION)
    for stored in range(0, conversations, _CONVERSATIONS_PER_TRANSACTION):
        with transaction.atomic():
            for _ in range(min(_CONVERSATIONS_PER_TRANSACTION, conversations - stored)):
                start = rng.randrange(len(corpus) - MESSAGES_PER_CONVERSATION)
                conversation = Conversation.objects.create(owner=api.user)
                turn = Turn.objects.create(conversation=conversation, status="done")
                lines = corpus[start : start + MESSAGES_PER_CONVERSATION]
                conversation.head = turn
                conversation.save(update_fields=["head"])
                messages = Message.objects.bulk_create(
                    Message(
                        turn=turn, position=index, role=line.role, kind="text", content=line.text
                    )
                    for index, line in enumerate(lines)
                )
                index_messages(conversation, messages)


def report(label: str, api: Api, questions: list[str]) -> float:
    """Search for each question, print the timings, and return their p95 in milliseconds."""
    times = []
    fallbacks = 0
    for question in questions:
        started = time.perf_counter()
        response = api.get("/search", params={"q": question, "limit": 10}).raise_for_status()
        times.append((time.perf_counter() - started) * 1000)
        fallbacks += response.headers["X-Searched-By"] == "fallback"
    p95 = quantiles(times, n=20)[-1]
    print(
        f"{label}: first {times[0]:.0f} ms, median {median(times):.0f} ms, p95 {p95:.0f} ms, "
        f"fell back on words {fallbacks} times, database {database_megabytes():,.0f} MB"
    )
    return p95


def report_turns(large: Api, small: Api, questions: list[str]) -> None:
    """Print how long a whole turn takes each user, with recall from everywhere and learning on."""
    times: dict[Api, list[float]] = {large: [], small: []}
    choices = {"recall_everywhere": True, "share_local": True, "learn": True}
    for api in times:
        api.patch("/settings", json=choices).raise_for_status()
    for question in questions:
        for api, milliseconds in times.items():
            chat = api.chat()
            started = time.perf_counter()
            assert chat.say(question)[-1]["status"] == "done"
            milliseconds.append((time.perf_counter() - started) * 1000)
    large_ms, small_ms = median(times[large]), median(times[small])
    print(
        f"  A turn: median {large_ms:.0f} ms, against {small_ms:.0f} ms with {_FEW_MESSAGES:,} "
        f"messages, ratio {large_ms / small_ms:.2f}"
    )


def database_megabytes() -> float:
    if connection.vendor == "sqlite":
        return (settings.DATA_DIR / "chatsite.sqlite3").stat().st_size / 1e6
    with connection.cursor() as cursor:
        cursor.execute("SELECT pg_database_size(current_database())")
        return cursor.fetchone()[0] / 1e6


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("folder", type=Path, help="holds the three data sets")
    parser.add_argument("--messages", type=int, default=100_000)
    parser.add_argument("--other-users", type=int, default=0, help="each with as many")
    options = parser.parse_args()
    rng = random.Random(1)
    histories = [history for read in DATA_SETS.values() for history in read(options.folder)]
    corpus = [line for history in histories for lines in history.conversations for line in lines]
    all_questions = [question.text for history in histories for question in history.questions]
    questions = rng.sample(all_questions, 300)

    with running_site() as (api, _provider):
        store_messages(api, corpus, options.messages, rng)
        for _ in range(options.other_users):
            store_messages(new_client(api.server), corpus, options.messages, rng)
        newcomer = new_client(api.server)
        store_messages(newcomer, corpus, _FEW_MESSAGES, rng)
        embed_everything(BUILTIN_MODEL)
        print("Stored and embedded")
        # One round warms the disk's cache, which would otherwise favour whichever came second.
        report("Warming up", api, questions)
        p95s = []
        for label, model in [("Words alone", ""), ("By meaning", BUILTIN_MODEL)]:
            restart_with(api.server, model)
            p95s.append(report(label, api, questions))
            report_turns(api, newcomer, questions[:60])
        print(f"Ratio of the p95s: {p95s[1] / p95s[0]:.2f}")


if __name__ == "__main__":
    main()
