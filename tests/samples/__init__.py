"""Documents that real programs saved. `make.py` makes them again from `sources/`."""

from pathlib import Path

FOLDER = Path(__file__).parent


def sample(name):
    return (FOLDER / name).read_bytes()
