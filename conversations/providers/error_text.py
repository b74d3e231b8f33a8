"""Finds the provider's own words in an error, and makes them fit to show."""

import html
import json
import re
from urllib.parse import unquote, urlsplit

from conversations.providers.endpoint import Endpoint
from memory.text.cleaning import clean_text, one_line

_MAX_QUOTE_LENGTH = 700
# Only the start of a huge body is read, which bounds the time that the patterns take.
_MAX_CHARACTERS_READ = 20_000
# A shorter value, such as a header's "1", is no secret, and hiding it would garble the message.
_SHORTEST_SECRET = 4
_MAX_NESTING = 8

_IS_HTML = re.compile(r"\s*<(!doctype|html|head|body|\?xml|h1|title)", re.IGNORECASE)
_HTML_TITLE = re.compile(r"<title[^<>]*>([^<]+)</title>", re.IGNORECASE)
_HTML_MARKUP = re.compile(r"<(script|style)\b.*?(</\1>|\Z)|<[^<>]*>", re.IGNORECASE | re.DOTALL)
# OpenAI quotes a wrong key with only its middle hidden.
_MASKED_KEY = re.compile(r"[\w-]{1,20}\*{4,}[\w-]{0,20}")


def quote(body: object, endpoint: Endpoint | None) -> str:
    """Return the message in an error's body, on one line and without the endpoint's secrets."""
    message = message_in(body)
    for secret in _secrets_of(endpoint):
        message = message.replace(secret, "[key]")
    message = one_line(clean_text(_MASKED_KEY.sub("[key]", message[:_MAX_CHARACTERS_READ])))
    if len(message) > _MAX_QUOTE_LENGTH:
        return message[:_MAX_QUOTE_LENGTH] + "…"
    return message


def message_in(body: object, depth: int = _MAX_NESTING) -> str:
    """Return the innermost message. Each provider nests it in its own way."""
    if body is None or not depth:
        return ""
    if isinstance(body, list):
        return " ".join(filter(None, (message_in(item, depth - 1) for item in body)))
    if isinstance(body, dict):
        return _message_in_fields(body, depth - 1)
    text = str(body)
    if _IS_HTML.match(text):
        page = text[:_MAX_CHARACTERS_READ]
        title = _HTML_TITLE.search(page)
        return html.unescape(title[1] if title else _HTML_MARKUP.sub(" ", page))
    if text.lstrip().startswith(("{", "[")):
        try:
            return message_in(json.loads(text), depth - 1)
        except (ValueError, RecursionError):
            return text
    return text


def _message_in_fields(body: dict[str, object], depth: int) -> str:
    match body:
        # OpenRouter says only "Provider returned error", and passes the real one on beside it.
        case {"message": str(message), "metadata": {"raw": raw}} if raw:
            return f"{message}: {message_in(raw, depth)}"
        # Servers that are built on FastAPI, such as Mistral's, name the field that they refuse.
        case {"msg": str(message), "loc": list(place)}:
            return f"{message} ({'.'.join(map(str, place))})"
    for name in ("message", "error", "detail", "errors"):
        if body.get(name):
            return message_in(body[name], depth)
    return str(body) if body else ""


def _secrets_of(endpoint: Endpoint | None) -> list[str]:
    """Return every text that must not be shown, longest first, since one may hold another."""
    if endpoint is None:
        return []
    secrets = [endpoint.key or "", unquote(urlsplit(endpoint.base_url).password or "")]
    for _name, value in endpoint.headers or ():
        # A server may quote a token without the "Bearer" before it.
        secrets += [value, value.rpartition(" ")[2]]
    long_enough = [secret for secret in secrets if len(secret) >= _SHORTEST_SECRET]
    return sorted(long_enough, key=len, reverse=True)
