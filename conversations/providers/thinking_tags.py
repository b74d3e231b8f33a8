"""Finds thinking that a local server left in a reply's text.

Some chat templates put the opening `<think>` in the prompt, so the reply has only the closing tag.
A reply may also be about such tags, so a tag in code, in quotes or in a sentence is left alone.
"""

import re
from dataclasses import replace

from pydantic_ai.messages import ModelResponse, TextPart, ThinkingPart

from conversations.models import ProviderKind
from conversations.providers import response_details as details
from conversations.providers.spec import ModelSpec

_TAG_NAME = "(think|thinking|reasoning)"
_FIRST_TAG = re.compile(rf"</?{_TAG_NAME}>", re.IGNORECASE)
_OPENING_BLOCK = re.compile(rf"\s*<{_TAG_NAME}>.*?(</\1>|\Z)", re.DOTALL | re.IGNORECASE)
# A tag that follows one of these is being talked about.
_BEFORE_A_MENTION = tuple(" \t`'\"“‘«([*-־>")
_SENTENCE_ENDS = tuple(".!?。")
_LINE_END = re.compile(r"[ \t\r]*\n")
_BLANK_LINE = re.compile(r"[ \t\r]*\n[ \t\r]*\n")
# The names under which gateways offer Claude, Gemini and OpenAI's hosted models.
_CLOSED_MODEL = re.compile(r"(^|/|anthropic\.)(claude|gemini|gpt-\d|o\d\b)", re.IGNORECASE)


def may_lack_opening_tag(spec: ModelSpec) -> bool:
    """Return whether this could be an open model, whose chat template opens the thinking."""
    if spec.endpoint.preset.has_own_sdk or spec.endpoint.kind == ProviderKind.AZURE:
        return False
    return not _CLOSED_MODEL.search(spec.name)


def split_at_closing_tag(text: str) -> tuple[str, str] | None:
    """Return the thinking and the answer, or None if the text has no lone closing tag."""
    tag = _FIRST_TAG.search(text)
    if not tag or tag[0] != "</think>":
        return None
    before, after = text[: tag.start()], text[tag.end() :]
    line = before.rpartition("\n")[2]
    is_in_code = before.count("```") % 2 or before.count("~~~") % 2 or line.count("`") % 2
    if is_in_code or not _ends_thinking(before, after):
        return None
    return before.strip(), after.lstrip()


def _ends_thinking(before: str, after: str) -> bool:
    """Return whether a closing tag between these texts is being used, rather than talked about."""
    # Some templates put nothing between the last sentence of the thinking, the tag and the answer.
    if before.endswith(_SENTENCE_ENDS):
        return True
    if before.rstrip(" ").endswith(_SENTENCE_ENDS):
        return bool(_BLANK_LINE.match(after))
    if before.endswith(_BEFORE_A_MENTION) or before.rstrip().endswith(":"):
        return False
    return bool(_LINE_END.match(after))


def without_thinking(text: str, *, may_lack_tag: bool = True) -> str:
    """Return a text without the thinking at its start, even if that was never closed."""
    if block := _OPENING_BLOCK.match(text):
        return text[block.end() :]
    split = split_at_closing_tag(text) if may_lack_tag else None
    return split[1] if split else text


def without_unsendable_thinking(response: ModelResponse, *, may_lack_tag: bool) -> ModelResponse:
    """Return the response as it should be sent back to the server in later requests."""
    parts = list(response.parts)
    if (response.provider_details or {}).get(details.THINKING_IS_FOR_SHOW):
        parts = [part for part in parts if not isinstance(part, ThinkingPart)]
    elif (
        may_lack_tag
        and parts
        and isinstance(parts[0], TextPart)
        and (split := split_at_closing_tag(parts[0].content))
    ):
        parts[0] = replace(parts[0], content=split[1])
    return replace(response, parts=parts)
