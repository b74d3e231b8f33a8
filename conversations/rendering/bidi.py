"""Keeps mixed text in order: Latin and arithmetic inside Hebrew, and Hebrew inside code."""

import re
from html import escape

# A word with whatever a programmer attaches to it: ./a.py, --force, foo(1), items[0], C++.
_TERM = (
    r"(?:(?<!\w)[./~\\$@#_-]{1,4})?[A-Za-z](?:[A-Za-z0-9_./\\:@=?&%'-]{0,200}[A-Za-z0-9_/])?"
    r"(?:\([ -'*-~]{0,80}\)|\[[ -Z^-~]{0,80}\]){0,4}[+#]{0,2}"
)
_NUMBER = r"\d{1,20}(?:\.\d{1,20}){0,4}"
# The hyphen in "ב-7" is no minus.
_SIGN = r"(?<![\w)-])[-−+]"
_QUANTITY = r"[$€£]?\d{1,20}(?:[.,:]\d{1,20}){0,6}[A-Za-z²³%°]{0,3}|\([ -'*-~×÷−]{1,80}\)"
_OPERATOR = r" ?(?:[-−+*/×÷·^=<>≤≥≠≈]{1,2}|!=|x(?= ?\d)) ?"
_OPERATION = rf"{_OPERATOR}[-−]?(?:{_QUANTITY}|{_TERM})"
# A lone dash, as in "שלב 1 - 5 דקות", belongs to the sentence.
_DASH = r"\d[\d.,:]{0,20} - (?:[A-Za-z]|\d[\d.,:]{0,20} [^\W\d])"
_ARITHMETIC = rf"(?!{_DASH})(?:{_SIGN})?(?:{_QUANTITY})(?:{_OPERATION}){{1,50}}"
_TELEPHONE = rf"(?:{_SIGN}|(?<![\d.,:])0)\d{{1,3}}(?:[ -]\(?\d{{1,7}}\)?){{2,4}}(?![\d.:]\d)"
_LATIN = rf"{_TERM}(?:{_OPERATION}|,? (?:{_TERM}|{_NUMBER})){{0,50}}"
_LEFT_TO_RIGHT_RUN = re.compile(
    rf"(?P<latin>{_LATIN})|(?<!\d)(?:{_ARITHMETIC}|{_TELEPHONE})|{_SIGN}{_NUMBER}"
)

_RTL_LETTER = "\u0591-\u08ff\ufb1d-\ufdff\ufe70-\ufefc"
_TAGS = r"(?:</?span[^>]*>){0,4}"
# What may stand between two words of one phrase. Anything else, such as `", "`, is the code's.
_WITHIN_PHRASE = rf"{_TAGS}(?:[,.;!?]?{_TAGS} {_TAGS}(?:- )?|[-'\"]|&quot;|&#x27;|&#39;){_TAGS}"
_PHRASE_IN_HTML = re.compile(
    rf"[{_RTL_LETTER}]+(?:{_WITHIN_PHRASE}(?:[{_RTL_LETTER}]+|\d+(?![\w.]\w)))*"
)
# The style sheet gives this element an invisible left-to-right mark, which copying leaves behind.
_PHRASE_END = '<span class="phrase-end"></span>'


def escape_right_to_left(text: str) -> str:
    """Escape right-to-left text as HTML, and wrap its left-to-right runs in `<bdi>` where needed.

    Without that, a browser shows `foo()` as `()foo`, and `10 - 3 = 7` as `7 = 3 - 10`.
    """
    pieces = []
    position = 0
    for match in _LEFT_TO_RIGHT_RUN.finditer(text):
        run = match[0]
        # Of a Latin run, only punctuation at either end is displayed on the wrong side.
        if match["latin"] and run[0].isalnum() and run[-1].isalnum():
            continue
        pieces.append(escape(text[position : match.start()], quote=False))
        pieces.append(f'<bdi dir="ltr">{escape(run, quote=False)}</bdi>')
        position = match.end()
    return "".join(pieces) + escape(text[position:], quote=False)


def in_running_order(code_html: str) -> str:
    """Set apart each right-to-left phrase in code that is already escaped or highlighted.

    A browser would take `"אבי", "דנה"` for one phrase, and draw its second item first.
    """
    if code_html.isascii():
        return code_html
    # Firefox misplaces letters when streamed text of both directions has a line break inside one
    # text node. An empty comment ends the node.
    return _PHRASE_IN_HTML.sub(_set_apart, code_html).replace("\n", "<!---->\n<!---->")


def _set_apart(phrase: re.Match[str]) -> str:
    # No element can hold a phrase that runs across the highlighter's own elements.
    return phrase[0] + _PHRASE_END if "<" in phrase[0] else f"<bdi>{phrase[0]}</bdi>"


def inline_code_html(code: str) -> str:
    return f'<code dir="ltr">{in_running_order(escape(code))}</code>'
