"""Compare Chatsite (one process, SQLite) with a Chainlit app, on many replies at once."""

import argparse
import os
import shutil
import subprocess
import sys
import tempfile
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from statistics import median

import psutil

from benchmarks.site import new_client, running_site
from benchmarks.streams import (
    Measurements,
    SimulatedUser,
    measure,
    on_chainlit,
    on_chatsite,
    p95,
    timestamped_reply,
)
from conversations.models import Message
from tests.support.provider import ScriptedProvider
from tests.support.server import eventually, free_port, is_listening

GEMINI = "google:gemini-3.8-flash"
# How many rounds to run for each number of simultaneous replies.
_ROUNDS = {1: 9, 50: 3, 100: 3}


@contextmanager
def running_chainlit(provider: ScriptedProvider, venv: Path | None) -> Iterator[tuple[str, int]]:
    """Run the Chainlit app, and yield its URL and process id. Without a `venv`, install it."""
    with tempfile.TemporaryDirectory() as folder:
        if venv is None:
            venv = Path(folder, "venv")
            subprocess.run([sys.executable, "-m", "venv", venv], check=True)
            subprocess.run(
                [venv / "bin/pip", "install", "-q", "chainlit==2.12.*", "openai"], check=True
            )
        app = shutil.copy(Path(__file__).with_name("chainlit_relay.py"), folder)
        port = free_port()
        command = [str(venv / "bin/chainlit"), "run", app, "--headless", f"--port={port}"]
        environment = os.environ | provider.environment
        with subprocess.Popen(
            command, cwd=folder, env=environment, stdout=subprocess.DEVNULL
        ) as process:
            try:
                eventually(lambda: is_listening(port), 90)
                yield f"http://127.0.0.1:{port}", process.pid
            finally:
                process.kill()


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument(
        "--chainlit", type=Path, help="a venv that has it (default: a temporary one)"
    )
    parser.add_argument("--streams", type=int, nargs="+", default=list(_ROUNDS))
    parser.add_argument("--rounds", type=int, help="for each number of streams")
    parser.add_argument("--gemini", action="store_true", help="also time Gemini's protocol")
    options = parser.parse_args()

    with (
        running_site() as (api, provider),
        running_chainlit(provider, options.chainlit) as (url, pid),
    ):
        provider.respond = timestamped_reply
        users = [new_client(api.server) for _ in range(max(options.streams))]
        server_pid = api.server.process.pid
        contenders: dict[str, tuple[list[SimulatedUser], int]] = {
            "Chainlit": ([on_chainlit(url) for _ in users], pid),
            "Chatsite": ([on_chatsite(user) for user in users], server_pid),
        }
        if options.gemini:
            on_gemini = [on_chatsite(user, GEMINI) for user in users]
            contenders["Chatsite, Gemini"] = on_gemini, server_pid
        # Warm each server up, and discard those measurements.
        for simulated, pid in contenders.values():
            provider.run_beside(measure(simulated[:3], psutil.Process(pid), Measurements()))
        for count in options.streams:
            measurements = {name: Measurements() for name in contenders}
            # The contenders alternate, so that a slow spell of the machine affects them all.
            for _ in range(options.rounds or _ROUNDS.get(count, 1)):
                for name, (simulated, pid) in contenders.items():
                    provider.run_beside(
                        measure(simulated[:count], psutil.Process(pid), measurements[name])
                    )
            _report(count, measurements)


def _report(count: int, measurements: dict[str, Measurements]) -> None:
    stored = set(Message.objects.filter(turn__status="done").values_list("content", flat=True))
    print(f"{count} at once")
    baseline = measurements["Chainlit"]
    for name, measured in measurements.items():
        print(f"  {name}: {measured}, saved {sum(reply in stored for reply in measured.replies)}")
        if measured is not baseline:
            first = median(measured.first_text_delays) / median(baseline.first_text_delays)
            lateness = p95(measured.latenesses) / p95(baseline.latenesses)
            cpu = measured.cpu_per_reply / baseline.cpu_per_reply
            print(f"    ratios: lateness {lateness:.2f}, first text {first:.2f}, CPU {cpu:.2f}")


if __name__ == "__main__":
    main()
