"""Create .venv and install a requirements file into it, unless that has been done already."""

import subprocess
import sys
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent
VENV = ROOT / ".venv"
PYTHON = VENV / "bin" / "python"


def run(*command: object, advice: str) -> None:
    if subprocess.run([str(word) for word in command], stdout=sys.stderr).returncode:
        sys.exit(advice)


def prepare(requirements: Path) -> None:
    if not (VENV / "bin" / "pip").exists() or not PYTHON.exists():
        print("Creating .venv", file=sys.stderr)
        advice = "Could not create .venv. On Debian and Ubuntu, install python3-venv first."
        run(sys.executable, "-m", "venv", "--clear", VENV, advice=advice)
    installed = VENV / f"installed-{requirements.relative_to(ROOT).parts[0]}"
    if not installed.exists() or installed.read_bytes() != requirements.read_bytes():
        print("Installing packages. This takes a minute or two, once.", file=sys.stderr)
        advice = "Could not install the packages. See pip's message above, then run this again."
        run(PYTHON, "-m", "pip", "install", "--quiet", "-r", requirements, advice=advice)
        installed.write_bytes(requirements.read_bytes())


if __name__ == "__main__":
    prepare(ROOT / sys.argv[1])
