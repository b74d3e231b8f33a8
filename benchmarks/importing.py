"""Measure the import of a generated ChatGPT export, and how much it slows a live server."""

import argparse
import json
import random
import subprocess
import tempfile
import time
import uuid
import zipfile
from itertools import accumulate
from pathlib import Path
from statistics import median
from typing import Any

import psutil

from benchmarks.site import new_client, running_site
from benchmarks.streams import p95
from tests.support.clients import Api

_LATIN_LETTERS = "etaoinshrdlcumwfgypb"
_HEBREW_LETTERS = "אבגדהוזחטיכלמנסעפצקרשת"
_WORDS_PER_LANGUAGE = 30_000


class ConversationGenerator:
    """Generates conversations in ChatGPT's export format, a third of them in Hebrew letters.

    The words are random, and their frequencies follow Zipf's law as those of real text do.
    """

    def __init__(self) -> None:
        self.rng = random.Random(1)
        self._latin_words = self._vocabulary(_LATIN_LETTERS)
        self._hebrew_words = self._vocabulary(_HEBREW_LETTERS)
        self._weights = list(accumulate(1 / rank for rank in range(1, _WORDS_PER_LANGUAGE + 1)))

    def _vocabulary(self, letters: str) -> list[str]:
        return [
            "".join(self.rng.choices(letters, k=self.rng.randint(2, 8)))
            for _ in range(_WORDS_PER_LANGUAGE)
        ]

    def sentence(self, length: int) -> str:
        return " ".join(self.rng.choices(self._latin_words, cum_weights=self._weights, k=length))

    def conversation(self) -> dict[str, Any]:
        rng = self.rng
        words = self._hebrew_words if rng.random() < 1 / 3 else self._latin_words
        mapping = {}
        parent = None
        for index in range(2 * rng.randint(1, 20)):
            role = "assistant" if index % 2 else "user"
            length = rng.randint(20, 260) if role == "assistant" else rng.randint(4, 50)
            text = " ".join(rng.choices(words, cum_weights=self._weights, k=length))
            id = str(uuid.UUID(int=rng.getrandbits(128)))
            message = {
                "id": id,
                "author": {"role": role, "name": None, "metadata": {}},
                "create_time": 1.7e9 + index,
                "content": {"content_type": "text", "parts": [text]},
                "status": "finished_successfully",
                "metadata": {"model_slug": "gpt-4o", "request_id": id, "citations": []},
                "recipient": "all",
            }
            mapping[id] = {"id": id, "message": message, "parent": parent}
            parent = id
        return {"id": parent, "title": text[:30], "mapping": mapping, "current_node": parent}


def write_export(path: Path, megabytes: int) -> None:
    """Write a zip whose conversations.json is about this many megabytes before compression."""
    generator = ConversationGenerator()
    size = 0
    with (
        zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED, compresslevel=1) as archive,
        archive.open("conversations.json", "w", force_zip64=True) as json_file,
    ):
        while size < megabytes * 10**6:
            separator = b"," if size else b"["
            size += json_file.write(separator + json.dumps(generator.conversation()).encode())
        json_file.write(b"]")


def time_a_turn(api: Api) -> float:
    """Pause, run one turn in a new conversation, and return its time in milliseconds."""
    time.sleep(0.5)
    chat = api.chat()
    started = time.perf_counter()
    assert chat.say("Hello")[-1]["status"] == "done"
    return (time.perf_counter() - started) * 1000


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("megabytes", type=int, nargs="*", default=[100, 1_000], help="of JSON")
    with running_site() as (api, _provider), tempfile.TemporaryDirectory() as folder:
        # The first turn warms the server up, so its time is dropped.
        times_at_rest = [time_a_turn(api) for _ in range(9)][1:]
        for megabytes in parser.parse_args().megabytes:
            path = Path(folder, "export.zip")
            write_export(path, megabytes)
            user = new_client(api.server).user
            command = api.server.command("import_conversations", path, f"--user={user}", "--json")
            started = time.perf_counter()
            peak_memory = 0
            times_during_import = []
            with tempfile.TemporaryFile() as output:
                process = subprocess.Popen(command, env=api.server.environment, stdout=output)
                while process.poll() is None:
                    peak_memory = max(peak_memory, psutil.Process(process.pid).memory_info().rss)
                    times_during_import.append(time_a_turn(api))
                output.seek(0)
                messages = json.loads(output.readlines()[-1])["report"]["messages"]
            seconds = time.perf_counter() - started
            print(
                f"{megabytes:,} MB: {messages:,} messages in {seconds:.0f} s, "
                f"{messages / seconds:,.0f} a second, {peak_memory / 1e6:.0f} MB of memory. A turn "
                f"takes {median(times_during_import):.0f} ms (p95 {p95(times_during_import):.0f}), "
                f"against {median(times_at_rest):.0f}.",
                flush=True,
            )


if __name__ == "__main__":
    main()
