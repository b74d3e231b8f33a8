"""Compare the peak memory of `compact_all` over few conversations and many. Needs Linux."""

import argparse
import re
import subprocess
import time
from pathlib import Path
from types import SimpleNamespace

from django.db import transaction

from benchmarks.site import new_client, running_site
from conversations.models import Conversation
from tests.support.clients import Api, load_turns, words


def peak_megabytes(api: Api, conversations: int) -> float:
    """Create this many conversations, run `compact_all` on them, and return its peak memory."""
    with transaction.atomic():
        for _ in range(conversations):
            conversation = Conversation.objects.create(owner=api.user, context_tokens=3_000)
            load_turns(SimpleNamespace(id=conversation.id), [(words(200), words(200))] * 4)
    started = time.monotonic()
    kilobytes = 0
    command = api.server.command("compact_all", "--user", api.user.username)
    process = subprocess.Popen(
        command, env=api.server.environment, stdout=subprocess.PIPE, text=True
    )
    while process.poll() is None:
        # VmHWM is the most resident memory that the process has had so far.
        peak = re.search(r"VmHWM:\s+(\d+)", Path(f"/proc/{process.pid}/status").read_text())
        if peak:
            kilobytes = int(peak[1])
        time.sleep(0.1)
    report = process.communicate()[0]
    outcome = re.findall(r"Compacted .*", report)
    if outcome != [f"Compacted {conversations:,} of {conversations:,}."]:
        raise SystemExit(f"Not every conversation was compacted:\n{report}")
    print(*outcome, f"Peak: {kilobytes / 1024:.0f} MB. Time: {time.monotonic() - started:.0f} s.")
    return kilobytes / 1024


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--conversations", type=int, default=10_000)
    count = parser.parse_args().conversations
    with running_site() as (api, _provider):
        peak_for_few = peak_megabytes(api, max(count // 20, 1))
        peak_for_many = peak_megabytes(new_client(api.server), count)
        print(f"Ratio: {peak_for_many / peak_for_few:.2f}")


if __name__ == "__main__":
    main()
