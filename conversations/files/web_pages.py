"""Reads a web page, saved or fetched, as Markdown."""

import email
import email.policy
import html
import re
from dataclasses import dataclass
from urllib.parse import urljoin

import nh3
import webencodings
from bs4 import BeautifulSoup, Tag
from bs4.dammit import EncodingDetector
from markdownify import MarkdownConverter

from conversations.files import web_page_edits
from memory.text.cleaning import clean_text, one_line
from memory.text.decoding import decode

_LONGEST_TITLE = 200
_TITLE = re.compile(r"<title[^<>]*>([^<]*)</title>", re.IGNORECASE)
# These elements are removed with all that is in them.
_NOT_CONTENT = {"script", "style", "template", "title", "svg", "nav", "select", "iframe"}
# No script is run, so what a page shows in that case is content.
_NOSCRIPT_TAG = re.compile(r"</?noscript\b[^<>]*>", re.IGNORECASE)
# These elements of a fetched page belong to the site, and not to the page's main text.
_AROUND_MAIN_TEXT = "body > header, body > footer, aside, [role=banner], [role=contentinfo]"
# The marks of a page's main text, each with the least share of all the text that it must hold. A
# page may mark a mere teaser, and an article may be a question whose answers follow it.
_MAIN_PARTS = {"main, [role=main]": 1 / 4, "article": 3 / 4}
_TAGS = (nh3.ALLOWED_TAGS | {"main", "section", "tfoot"} | web_page_edits.TAGS) - _NOT_CONTENT
_ATTRIBUTES = {
    "*": {"role"},
    "a": {"href"},
    "img": {"alt"},
    "ol": {"start"},
    **web_page_edits.ATTRIBUTES,
}


@dataclass(frozen=True)
class WebPage:
    title: str
    # Blank if the page shows no text, as when a script draws all of it.
    text: str
    has_pictures: bool


def decode_page(data: bytes, charset: str = "") -> tuple[str, str]:
    """Return what `decoding.decode` does, but heed the encoding that a server or page declares.

    Valid Unicode is taken as it is, since so many pages declare something else by mistake.
    """
    text, code_page = decode(data)
    label = charset or EncodingDetector.find_declared_encoding(data, is_html=True)
    declared = webencodings.lookup(label or "")
    # ISO-2022-JP is all ASCII, with escapes.
    if declared and (code_page or "\ufffd" in text or "\x1b$" in text):
        as_declared = webencodings.decode(data, declared)[0]
        if as_declared.count("\ufffd") * 100 < len(as_declared):
            return as_declared, ""
    return text, code_page


def source_in_archive(data: bytes) -> str:
    """Return the HTML of a page that a browser saved as a single MHTML file, or "" for none."""
    body = email.message_from_bytes(data, policy=email.policy.default).get_body(("html",))
    payload = body.get_payload(decode=True) if body else None
    if body is None or not isinstance(payload, bytes):
        return ""
    return decode_page(payload, body.get_content_charset() or "")[0]


def read(source: str, url: str = "") -> WebPage:
    """Return all of a page but its menus. Given the `url` that it came from, only its main text."""
    source = _NOSCRIPT_TAG.sub("", source)
    # nh3 parses as a browser does, so it closes the cells and paragraphs that a page leaves open.
    tidy = nh3.clean(source, tags=_TAGS, clean_content_tags=_NOT_CONTENT, attributes=_ATTRIBUTES)
    content: Tag = BeautifulSoup(f"<body>{tidy}</body>", "html.parser")
    for menu in content.select("[role=navigation]"):
        menu.decompose()
    if url:
        content = _main_part(content)
    pictures = content.select("img")
    for picture in pictures:
        description = f"[picture: {picture['alt']}]" if picture.get("alt") else ""
        web_page_edits.turn_into_text(picture, description)
    for link in content.select("a[href]"):
        link["href"] = _whole_address(url, str(link["href"]))
    web_page_edits.edit(content)
    converter = MarkdownConverter(
        heading_style="ATX", escape_asterisks=False, escape_underscores=False, bullets="-"
    )
    text = re.sub(r"\n{3,}", "\n\n", converter.convert_soup(content)).strip()
    title = _TITLE.search(source)
    name = one_line(html.unescape(title[1]))[:_LONGEST_TITLE] if title else ""
    return WebPage(name, clean_text(text), has_pictures=bool(pictures))


def _main_part(page: Tag) -> Tag:
    """Return the element that the page marks as its content, or else all but the site's parts."""
    for element in page.select(_AROUND_MAIN_TEXT):
        if not element.find_parent(["main", "article"]):
            element.decompose()
    length = len(page.get_text(strip=True))
    for selector, least_share in _MAIN_PARTS.items():
        marked = page.select(selector)
        if len(marked) == 1 and len(marked[0].get_text(strip=True)) >= length * least_share:
            return marked[0]
    return page


def _whole_address(url: str, link: str) -> str:
    """Return where a link leads, or "" if that is only elsewhere on the page or is no address."""
    try:
        return "" if link.startswith("#") else urljoin(url, link)
    except ValueError:
        return ""
