"""Compare the time of a turn, with recall, in short and very long compacted conversations."""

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
    rng = random.Random(1)
    sizes = parser.parse_args().messages
    with running_site() as (api, provider):
        chats = {size: load_long(api, size, compacted=True) for size in sizes}
        times: dict[int, list[float]] = {size: [] for size in chats}
        recalled = dict.fromkeys(chats, 0)
        for _ in range(_TURNS):
            question = " ".join(f"word{rng.randrange(10**power)}" for power in (1, 2, 2, 3))
            for size, chat in chats.items():
                started = time.perf_counter()
                done = chat.say(question)[-1]
                times[size].append((time.perf_counter() - started) * 1000)
                if done["status"] != "done" or done["shortfalls"]:
                    raise SystemExit(f"A turn failed, or went without its summary: {done}")
                # Recall adds its passages to the user's message.
                if provider.last.said[-1] != question:
                    recalled[size] += 1
                time.sleep(0.05)
    baseline = median(times[sizes[0]])
    for size, milliseconds in times.items():
        print(
            f"{size:,} messages: median {median(milliseconds):.0f} ms, "
            f"ratio {median(milliseconds) / baseline:.2f}, "
            f"recalled in {recalled[size]} of {_TURNS} turns"
        )


if __name__ == "__main__":
    main()
