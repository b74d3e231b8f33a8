"""A block of code, highlighted, with its copy button."""

from functools import lru_cache
from html import escape

from django.utils.translation import gettext as _
from pygments import highlight
from pygments.formatters import HtmlFormatter
from pygments.lexer import Lexer
from pygments.lexers import get_lexer_by_name
from pygments.util import ClassNotFound

# Beyond these, code is shown plain: some lexers are slow on long lines.
_MOST_CHARACTERS = 30_000
_LONGEST_LINE = 1_000
_FORMATTER = HtmlFormatter(nowrap=True)


@lru_cache(maxsize=128)
def _lexer(language: str) -> Lexer | None:
    try:
        return get_lexer_by_name(language, stripnl=False)
    except ClassNotFound:
        return None


def code_block(code: str, info: str = "") -> str:
    language = next(iter(info.split()), "")[:30]
    modest = len(code) <= _MOST_CHARACTERS and max(map(len, code.split("\n"))) <= _LONGEST_LINE
    lexer = _lexer(language.lower()) if language and modest else None
    body = highlight(code, lexer, _FORMATTER) if lexer else escape(code, quote=False)
    return (
        f'<div class="code" dir="ltr"><div class="code-bar"><span>{escape(language)}</span>'
        f'<button type="button" class="copy-code">{escape(_("Copy"))}</button></div>'
        f'<pre tabindex="0"><code>{body}</code></pre></div>\n'
    )
