"""A turn in a very long, compacted conversation, with recall, against one in a short one."""

import argparse
import random
import time
from statistics import median

from benchmarks.loading import load_long
from benchmarks.site import running_site

_TURNS = 25


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("messages", type=int, nargs="*", default=[200, 10_000, 100_000])
    chance = random.Random(1)
    with running_site() as (api, provider):
        chats = {
            size: load_long(api, size, compacted=True) for size in parser.parse_args().messages
        }
        times: dict[int, list[float]] = {size: [] for size in chats}
        recalled = dict.fromkeys(chats, 0)
        for _ in range(_TURNS):
            question = " ".join(f"word{chance.randrange(10**power)}" for power in (1, 2, 2, 3))
            for size, chat in chats.items():
                started = time.perf_counter()
                assert chat.say(question)[-1]["status"] == "done"
                times[size].append((time.perf_counter() - started) * 1000)
                recalled[size] += provider.last.said[-1] != question
                time.sleep(0.05)
    shortest = median(next(iter(times.values())))
    for size, taken in times.items():
        print(
            f"{size:,} messages: median {median(taken):.0f} ms, "
            f"ratio {median(taken) / shortest:.2f}, "
            f"recalled in {recalled[size]} of {_TURNS} turns"
        )


if __name__ == "__main__":
    main()
