"""Rebuilds the documents that another product's model wrote and edited beside a conversation.

An export holds only the tool calls: one with the first text, and then one for each edit.
"""

import math
from dataclasses import dataclass, field, replace

import regex

from conversations.transfer.fences import fenced
from conversations.transfer.records import SourceRecord
from memory.text.cleaning import one_line

# An export chooses its own patterns and replacements, so these bound what they can cost.
MAX_CHARACTERS = 1_000_000
_MAX_CHARACTERS_IN_ALL_VERSIONS = 50_000_000
_SECONDS_FOR_A_PATTERN = 1
# Compiling a pattern writes out each repeat such as `a{1000}`, and no timeout covers that.
_MAX_REPEATS = 100_000
_REPEAT_COUNT = regex.compile(r"\{0*([1-9]\d{0,9})")


@dataclass(frozen=True)
class Document:
    title: str
    text: str
    # None for prose. For code, the language of its fence, which may be blank.
    language: str | None = None
    sources: tuple[SourceRecord, ...] = ()

    def as_markdown(self) -> str:
        body = self.text.strip("\n")
        if self.language is not None:
            body = fenced(body, "".join(regex.findall(r"[\w+#-]", self.language[:30])))
        return f"**{one_line(self.title)}**\n\n{body}" if self.title.strip() else body


@dataclass(frozen=True)
class Write:
    """Gives a document all of its text. One with no title keeps the title and kind that it had."""

    key: str
    document: Document


@dataclass(frozen=True)
class Replace:
    """Replaces text in a document. A blank key means the one that was changed last."""

    key: str
    old: str
    new: str
    # Whether `old` is a regular expression, and `new` may refer to its groups.
    is_pattern: bool = False
    everywhere: bool = False


Edit = Write | Replace
# The documents at some point of a branch, by key. The one that was changed last comes last.
Documents = dict[str, Document]


@dataclass
class Editor:
    """Applies the edits of one conversation, and counts those that cannot be applied."""

    failed_count: int = 0
    _room: int = field(default=_MAX_CHARACTERS_IN_ALL_VERSIONS, init=False)
    _has_timed_out: bool = field(default=False, init=False)

    def apply(self, before: Documents, edits: list[Edit]) -> tuple[Documents, Documents]:
        """Return all the documents after these edits, and those of them that changed."""
        after = dict(before)
        changed: Documents = {}
        for edit in edits:
            key = edit.key or next(reversed(after), "")
            document = self._edited(after.get(key), edit) if self._room > 0 else None
            if document is None:
                self.failed_count += 1
                continue
            self._room -= len(document.text) + len(after)
            after.pop(key, None)
            after[key] = changed[key] = document
        return after, changed

    def _edited(self, document: Document | None, edit: Edit) -> Document | None:
        if isinstance(edit, Write):
            # A call that was cut off has no text, and must not wipe the document.
            if not edit.document.text:
                return None
            if document and not edit.document.title:
                return replace(document, text=edit.document.text)
            return edit.document
        if edit.is_pattern and edit.old == ".*":
            # This rewrites the whole text, so it needs no earlier one. It has no groups either.
            return replace(document or Document("", ""), text=edit.new)
        if document is None or not edit.old:
            return None
        if edit.is_pattern:
            text = self._with_matches_replaced(document.text, edit)
            return None if text is None else replace(document, text=text)
        if edit.old not in document.text:
            return None
        return replace(document, text=document.text.replace(edit.old, edit.new, 1))

    def _with_matches_replaced(self, text: str, edit: Replace) -> str | None:
        """Return the edited text, or None if the pattern is faulty, too slow or matches nothing."""
        repeats = math.prod(map(int, _REPEAT_COUNT.findall(edit.old)))
        if self._has_timed_out or repeats > _MAX_REPEATS:
            return None
        pieces: list[str] = []
        position = length = 0
        try:
            # Unlike `re`, `regex` can give up on a pattern that would run for hours.
            matches = regex.finditer(
                edit.old, text, regex.DOTALL, concurrent=True, timeout=_SECONDS_FOR_A_PATTERN
            )
            for match in matches:
                if pieces and match.start() == match.end() == position:
                    continue
                pieces += [text[position : match.start()], match.expand(edit.new)]
                position = match.end()
                length += len(pieces[-1])
                if length > MAX_CHARACTERS:
                    return None
                if not edit.everywhere:
                    break
        except TimeoutError:
            self._has_timed_out = True
            return None
        except (regex.error, IndexError, OverflowError, RecursionError, ValueError):
            return None
        return "".join(pieces) + text[position:] if pieces else None
