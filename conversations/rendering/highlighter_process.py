"""The program that runs Pygments and Merman for `highlighting.py`. It imports nothing of ours.

Each line of input is JSON: the seconds allowed, and a list of [language, code]. Each block is
answered with one line of JSON: its HTML, or a Mermaid diagram's SVG, or null to show it plain.
"""

import faulthandler
import json
import os
import re
import signal
import sys
from functools import lru_cache
from pathlib import Path

import pygments
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

_FORMATTER = HtmlFormatter(nowrap=True)
# Each label runs the way of its own script.
_LABEL_STYLE = "<style>foreignObject *,text{unicode-bidi:plaintext}</style>"
# In Hebrew, a quotation mark inside a word marks an abbreviation. Mermaid takes it for a string.
_ABBREVIATION_MARK = re.compile('(?<=[א-ת])"(?=[א-ת])')
_VIEW_BOX = re.compile(r'viewBox="\S+ \S+ ([\d.]+) ')


@lru_cache(maxsize=128)
def _lexer(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return None


def _highlight(language: str, code: str) -> str | None:
    """Return the code as HTML, or None if no lexer can highlight it without changing it."""
    lexer = _lexer(language)
    if lexer is None:
        return None
    try:
        tokens = list(lexer.get_tokens(code))
    except RecursionError:
        # Markdown's lexer calls itself for each block of Markdown inside another.
        return None
    # A few lexers leave out or rewrite what they do not understand.
    if "".join(text for _, text in tokens).rstrip("\n") != code.rstrip("\n"):
        return None
    return pygments.format(tokens, _FORMATTER)


def _draw(source: str) -> str | None:
    """Return a diagram as SVG, or None if it is faulty or Merman has no wheel for this platform."""
    try:
        import merman
    except ImportError:
        return None
    limits = merman.ResourceOptionsBuilder().profile(merman.ResourceProfile.CONSTRAINED).build()
    try:
        svg: str = merman.Merman().render_svg(
            _ABBREVIATION_MARK.sub("״", source), limits.to_options_json()
        )
    except merman.MermanError:
        return None
    # An image needs a size of its own, or it is stretched to the page's width.
    if size := _VIEW_BOX.search(svg):
        svg = svg.replace('width="100%"', f'width="{size[1]}"', 1)
    return svg.replace("<style>", _LABEL_STYLE + "<style>", 1)


def main() -> None:
    # Ignore Ctrl+C, which reaches this process too. The loop ends when the server exits, because
    # that closes standard input.
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    with Path(os.devnull).open("w") as nowhere:
        for line in sys.stdin:
            seconds, blocks = json.loads(line)
            # This timer ends the process even in the middle of a regular expression, and
            # Windows has it too, unlike signal.alarm.
            faulthandler.dump_traceback_later(seconds, exit=True, file=nowhere)
            for language, code in blocks:
                answer = _draw(code) if language == "mermaid" else _highlight(language, code)
                print(json.dumps(answer), flush=True)
            faulthandler.cancel_dump_traceback_later()


if __name__ == "__main__":
    main()
