"""Keeps Latin fragments in order inside right-to-left text."""

import re
from html import escape

# A word with whatever a programmer attaches to it: ./a.py, --force, foo(1), items[0], C++.
_TERM = (
    r"(?:(?<!\w)[./~\\$@#_-]{1,4})?[A-Za-z](?:[A-Za-z0-9_./\\:@=?&%'-]{0,200}[A-Za-z0-9_/])?"
    r"(?:\([ -'*-~]{0,80}\)|\[[ -Z^-~]{0,80}\]){0,4}[+#]{0,2}"
)
_NUMBER = r"\d{1,20}(?:\.\d{1,20}){0,4}"
_LATIN_RUN = re.compile(rf"{_TERM}(?:,? (?:{_TERM}|{_NUMBER})){{0,50}}|(?<![\w)-])[-−+]{_NUMBER}")


def escape_right_to_left(text: str) -> str:
    """Escape the text. Left alone, a browser shows `foo()` as `()foo` and `./a.py` as `a.py/.`."""
    pieces, done = [], 0
    for run in _LATIN_RUN.finditer(text):
        if not (run[0][0].isalnum() and run[0][-1].isalnum()):
            pieces.append(escape(text[done : run.start()], quote=False))
            pieces.append(f'<bdi dir="ltr">{escape(run[0], quote=False)}</bdi>')
            done = run.end()
    return "".join(pieces) + escape(text[done:], quote=False)
