"""Run many turns on two workers while injecting faults. Needs TEST_ON=postgresql."""

import argparse
from contextlib import closing

from django.conf import settings

from tests.support import encoder
from tests.support.provider import ScriptedProvider
from tests.support.soak import soak


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--turns", type=int, default=10_000)
    parser.add_argument("--seed", type=int, default=1)
    options = parser.parse_args()
    if not settings.REDIS_URL:
        parser.error("set TEST_ON=postgresql")
    encoder.install()
    with closing(ScriptedProvider()) as provider:
        counts = soak(
            provider,
            talkers=16,
            seconds_between_faults=30,
            CHATSITE_LEARN_IDLE_SECONDS="20",
            CHATSITE_EMBEDDING_MODEL=encoder.BUILTIN_ENCODER,
            **vars(options),
        )
    print("Nothing was lost.", ", ".join(f"{name}: {count}" for name, count in counts.items()))


if __name__ == "__main__":
    main()
