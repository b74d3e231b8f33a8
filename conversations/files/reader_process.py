"""The subprocess that `isolated.py` starts. It prints its task's result, or a Fault, as JSON."""

import json
import os
import sys
from dataclasses import asdict
from pathlib import Path

from conversations.files import extract
from conversations.files.info import MAX_MEMORY_BYTES, Fault, UnreadableFile


def _limit_memory() -> None:
    # Other systems do not enforce such a limit. There, the limits on size and time still hold.
    if sys.platform == "linux":
        import resource

        resource.setrlimit(resource.RLIMIT_DATA, (MAX_MEMORY_BYTES, MAX_MEMORY_BYTES))


def _run(task: str, path: Path, arguments: list[str]) -> dict[str, object]:
    if task == "draw":
        from conversations.files import pdf

        pdf.draw_pages(path, [int(number) for number in arguments])
        return {}
    if task == "read_fetched":
        return asdict(extract.read_fetched(path, *arguments))
    return asdict(extract.read(path))


if __name__ == "__main__":
    if sys.platform != "win32":
        # Replies come first when the machine is busy.
        os.nice(10)
    _limit_memory()
    try:
        print(json.dumps(_run(sys.argv[1], Path(sys.argv[2]), sys.argv[3:])))
    except UnreadableFile as error:
        print(json.dumps({"fault": error.fault}))
    except (MemoryError, RecursionError):
        print(json.dumps({"fault": Fault.TOO_COSTLY}))
