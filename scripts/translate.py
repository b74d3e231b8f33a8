"""Collect the interface's texts into locale/, and compile the translations. Needs gettext.

With --check, it changes nothing, and fails if a text is untranslated or a file is out of date.
"""

import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import polib

ROOT = Path(__file__).resolve().parent.parent
SOURCES = ("chatsite", "conversations", "memory", "templates", "locale")


def collect(folder: Path) -> None:
    for name in SOURCES:
        shutil.copytree(ROOT / name, folder / name, ignore=shutil.ignore_patterns("__pycache__"))
    for domain in ("django", "djangojs"):
        options = ["--all", f"--domain={domain}", "--no-location", "--no-obsolete", "--verbosity=0"]
        subprocess.run(
            [sys.executable, "-m", "django", "makemessages", *options], cwd=folder, check=True
        )


def main() -> int:
    checks, faults = "--check" in sys.argv, []
    with tempfile.TemporaryDirectory() as scratch:
        collect(Path(scratch))
        for path in Path(scratch).glob("locale/*/LC_MESSAGES/*.po"):
            texts, stored = polib.pofile(path, wrapwidth=0), ROOT / path.relative_to(scratch)
            texts.metadata.pop("POT-Creation-Date", None)
            lacking = [entry.msgid for entry in texts if not entry.translated()]
            faults += [f"Not translated in {stored.name}: {text}" for text in lacking]
            if not checks:
                texts.save(stored)
                stored.with_suffix(".mo").write_bytes(texts.to_binary())
            elif stored.with_suffix(".mo").read_bytes() != texts.to_binary():
                faults.append(f"{stored.name} is out of date. Run scripts/translate.py.")
            subprocess.run(
                ["msgfmt", "--check-format", "--output-file", f"{path}.mo", path], check=True
            )
    print(*faults, sep="\n", end="\n" * bool(faults))
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
