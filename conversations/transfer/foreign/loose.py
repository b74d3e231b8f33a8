"""Reads values that may be absent, null, or of another type than usual."""

import json
import re
from datetime import UTC, datetime
from typing import Any

from conversations.transfer.records import ADDRESS, SourceRecord


class Unusable(Exception):
    """An entry that cannot be imported. Its text is the reason."""


def mapping(value: object) -> dict[str, Any]:
    return value if isinstance(value, dict) else {}


def items(value: object) -> list[Any]:
    return value if isinstance(value, list) else []


def objects(value: object) -> list[dict[str, Any]]:
    return [item for item in items(value) if isinstance(item, dict)]


def text(value: object) -> str:
    return value if isinstance(value, str) else ""


def key(value: object) -> str:
    """An id, which some tools rewrite as a number."""
    return str(value) if isinstance(value, str | int) else ""


def as_arguments(value: object) -> str:
    """As a JSON object, whatever it came as."""
    if isinstance(value, str):
        try:
            value = json.loads(value) if value.lstrip().startswith("{") else value
        except (ValueError, RecursionError):
            return json.dumps({"input": value}, ensure_ascii=False)
    arguments = value if isinstance(value, dict) else {"input": value} if value else {}
    return json.dumps(arguments, ensure_ascii=False)


def moment(value: object) -> datetime | None:
    """From ISO 8601, or from seconds, milliseconds or finer since 1970."""
    try:
        if isinstance(value, str) and "-" in value:
            read = datetime.fromisoformat(value)
            read = read if read.tzinfo else read.replace(tzinfo=UTC)
        elif isinstance(value, str | int | float) and 0 < (seconds := float(value)) < 1e20:
            while seconds > 1e11:
                seconds /= 1_000
            read = datetime.fromtimestamp(seconds, UTC)
        else:
            return None
    except (ValueError, OverflowError, OSError):
        return None
    return read if 1970 < read.year < 9000 else None


def pages_in(references: list[dict[str, Any]]) -> tuple[SourceRecord, ...]:
    titles = {text(one.get("url")): text(one.get("title")) for one in references}
    return tuple(
        SourceRecord(url=url, title=title or url.split("/")[2])
        for url, title in titles.items()
        if url.startswith("http") and re.fullmatch(ADDRESS, url)
    )
