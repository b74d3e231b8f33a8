"""Analyses the words of a long text in a subprocess. This module is both ends of that.

In a thread, seconds of analysis would compete with every reply for Python's global lock.
"""

import json
import os
import subprocess
import sys
from collections.abc import Iterator
from pathlib import Path

from memory.text import words

# Starting Python takes about as long as analysing this much text, so less is analysed in place.
_FEWEST_CHARACTERS = 30_000
_CODE_DIR = Path(__file__).resolve().parents[2]


def _analyse(text: str) -> tuple[list[str], int]:
    terms, length = words.analyse(text)
    return sorted(terms), length


def analyse_each(texts: list[str]) -> Iterator[tuple[list[str], int]]:
    """Yield each text's sorted terms, and the number of its words that are not stop words."""
    if sum(map(len, texts)) < _FEWEST_CHARACTERS:
        yield from map(_analyse, texts)
        return
    command = [sys.executable, "-m", __name__]
    with subprocess.Popen(
        command, cwd=_CODE_DIR, stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True
    ) as process:
        assert process.stdin and process.stdout
        try:
            process.stdin.writelines(f"{json.dumps(text)}\n" for text in texts)
            process.stdin.close()
            for _text in texts:
                line = process.stdout.readline()
                if not line.endswith("\n"):
                    raise OSError("The process that analyses words ended early")
                terms, length = json.loads(line)
                yield terms, length
        finally:
            process.kill()


if __name__ == "__main__":
    if sys.platform != "win32":
        os.nice(10)
    # All the input is read first, since the other end reads nothing until it has written it all.
    for input_line in sys.stdin.readlines():
        print(json.dumps(_analyse(json.loads(input_line))))
