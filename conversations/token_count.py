"""Counts tokens without a tokenizer.

A text's tokens are estimated from the scripts that it is written in. `Calibration` then corrects an
estimate by the count that the provider reported for an earlier request.
"""

import json
import math
from collections.abc import Iterable
from dataclasses import dataclass, replace

from pydantic_ai import messages as ai

from conversations.values import Attached

# What a provider adds to each part of a message, such as the role and separators.
_TOKENS_AROUND_A_PART = 4
_TOKENS_IN_A_CALL_ID = 12
# The estimate never fits more characters than this in a token.
MOST_CHARACTERS_A_TOKEN = 4
# For each script, what a character costs in hundredths of a token, and the bytes with which its
# characters start in UTF-8. The names are stored with each model's rates.
_SCRIPTS = {
    "latin": (26, b" abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ"),
    # Digits, punctuation and line breaks.
    "symbols": (
        60,
        bytes([*range(0x20), *range(0x21, 0x41), *range(0x5B, 0x61), *range(0x7B, 0x80)]),
    ),
    "accented_and_greek": (60, bytes([*range(0xC0, 0xD0), 0xD4, 0xD5])),
    "cyrillic": (60, bytes(range(0xD0, 0xD4))),
    "hebrew": (60, bytes([0xD6, 0xD7])),
    "arabic": (60, bytes(range(0xD8, 0xE0))),
    # Chinese, Japanese, Korean and the scripts of India.
    "asian": (110, bytes(range(0xE0, 0xF0))),
    "emoji": (200, bytes(range(0xF0, 0x100))),
}
_COSTS = {byte: cost for cost, first_bytes in _SCRIPTS.values() for byte in first_bytes}
_DISTINCT_COSTS = set(_COSTS.values())
# Two tables for `bytes.translate`. The first gives a byte's cost, and the second the first byte of
# its script, which stands for the whole script. The later bytes of a character cost nothing.
_COST_OF_BYTE = bytes(_COSTS.get(byte, 0) for byte in range(256))
_SCRIPT_OF_BYTE = bytes.maketrans(
    b"".join(first_bytes for _cost, first_bytes in _SCRIPTS.values()),
    b"".join(first_bytes[:1] * len(first_bytes) for _cost, first_bytes in _SCRIPTS.values()),
)

# A report under this share of the estimate left something out, such as a cached prefix.
MIN_BELIEVABLE_SHARE = 0.4
# A report may exceed the highest rate by this much, for a provider's own instructions. Anything
# more includes text that Chatsite never sent, such as the pages of a gateway's own web search.
_MOST_TOKENS_ADDED = 2_000
# Bounds on real tokens per estimated token. The lower bound applies to text that was not measured,
# and is about how far the estimate errs high.
_LOWEST_RATE = 0.8
_HIGHEST_RATE = 4
# In a smaller request, a provider's fixed overhead hides its rate.
_MIN_TOKENS_FOR_A_RATE = 1_000


def estimate(text: str) -> int:
    """Estimate the tokens in a text, erring high."""
    costs = text.encode(errors="replace").translate(_COST_OF_BYTE)
    return math.ceil(sum(cost * costs.count(cost) for cost in _DISTINCT_COSTS) / 100)


def estimate_by_script(text: str) -> dict[str, int]:
    """Split the estimate of a text among the scripts that it is written in."""
    scripts = text.encode(errors="replace").translate(_SCRIPT_OF_BYTE)
    return {
        script: round(cost * scripts.count(first_bytes[0]) / 100)
        for script, (cost, first_bytes) in _SCRIPTS.items()
    }


def estimate_schema(json_text: str) -> int:
    """Estimate the tokens in a JSON schema.

    `estimate` would count too many, since tokenizers make one token of a run of brackets and
    quotes.
    """
    return math.ceil(len(json_text) / 3.6)


def text_of(part: ai.ModelRequestPart | ai.ModelResponsePart) -> str:
    """Return the text that a provider is sent for this part of a message."""
    if isinstance(part, ai.BaseToolCallPart):
        return json.dumps(part.args_as_dict(), ensure_ascii=False)
    if isinstance(part, ai.BaseToolReturnPart):
        return part.model_response_str(wrap_if_error=False)
    if isinstance(part, ai.UserPromptPart) and not isinstance(part.content, str):
        texts = (item if isinstance(item, str) else "[the file itself]" for item in part.content)
        return "\n".join(texts)
    return str(getattr(part, "content", ""))


def attachment_behind(item: object) -> Attached | None:
    """Return the attachment that an item of a prompt is a placeholder for, if it is one.

    `context.files.content_of` makes the placeholders.
    """
    if isinstance(item, ai.BinaryContent) and item.vendor_metadata:
        return item.vendor_metadata["attached"]
    return None


def _tokens_in_native_files(part: ai.ModelRequestPart | ai.ModelResponsePart) -> int:
    if not isinstance(part, ai.UserPromptPart) or isinstance(part.content, str):
        return 0
    return sum(file.native_tokens for file in map(attachment_behind, part.content) if file)


def estimate_part(part: ai.ModelRequestPart | ai.ModelResponsePart) -> int:
    """Estimate the tokens in a part of a message, with its files and the provider's overhead."""
    overhead = _TOKENS_AROUND_A_PART
    # A tool call and its result each carry the tool's name and an id.
    if tool_name := getattr(part, "tool_name", ""):
        overhead += estimate(tool_name) + _TOKENS_IN_A_CALL_ID
    return estimate(text_of(part)) + _tokens_in_native_files(part) + overhead


def estimate_messages(messages: Iterable[ai.ModelMessage]) -> int:
    return sum(estimate_part(part) for message in messages for part in message.parts)


def fitting_length(text: str, tokens: int) -> int:
    """Return how many of the text's first characters fit in this many tokens."""
    low, high = 0, min(len(text), max(tokens, 0) * MOST_CHARACTERS_A_TOKEN)
    while low < high:
        middle = (low + high + 1) // 2
        if estimate(text[:middle]) <= tokens:
            low = middle
        else:
            high = middle - 1
    return low


def shorten(text: str, tokens: int) -> str:
    """Fit a text in this many tokens by replacing its middle with a marker of what was cut."""
    if estimate(text) <= tokens:
        return text
    marker = "\n[… {} characters left out …]\n"
    room = tokens - estimate(marker.format(len(text)))
    # The start of the text gets two thirds of the room, and the end gets the rest.
    cut_start = fitting_length(text, room * 2 // 3)
    reversed_end = text[: -room * MOST_CHARACTERS_A_TOKEN - 1 : -1]
    cut_end = len(text) - fitting_length(reversed_end, room // 3)
    return text[:cut_start] + marker.format(cut_end - cut_start) + text[cut_end:]


@dataclass(frozen=True)
class Calibration:
    """Turns estimates into token counts, using one request that the provider has counted.

    `estimated` is our estimate of that request and `reported` is the provider's count. The default
    calibration leaves estimates as they are.
    """

    estimated: int = 0
    reported: int = 0
    # The model's stored rate for the scripts of the text that `reported` does not cover.
    script_rate: float = 1

    @property
    def is_inflated(self) -> bool:
        return self.reported > self.estimated * _HIGHEST_RATE + _MOST_TOKENS_ADDED

    @property
    def is_believable(self) -> bool:
        if self.estimated <= 0 or self.is_inflated:
            return False
        return self.reported >= self.estimated * MIN_BELIEVABLE_SHARE

    @property
    def rate(self) -> float:
        """The number of real tokens per estimated token. It errs high, and is never under 1."""
        if not self.is_believable or self.estimated < _MIN_TOKENS_FOR_A_RATE:
            return max(self.script_rate, 1)
        return min(max(self.reported / self.estimated, self.script_rate, 1), _HIGHEST_RATE)

    def count(self, estimated: int) -> int:
        """Return the tokens that the provider should count in a request with this estimate."""
        if not self.is_believable:
            return math.ceil(estimated * self.script_rate)
        if estimated >= self.estimated:
            # The conversation has grown, so only the growth needs estimating.
            return self.reported + math.ceil((estimated - self.estimated) * self.rate)
        if self.estimated < _MIN_TOKENS_FOR_A_RATE:
            # In a small request, the difference is mostly the provider's fixed overhead.
            return max(estimated + self.reported - self.estimated, estimated * 2 // 5)
        return math.ceil(estimated * min(self.reported / self.estimated, _HIGHEST_RATE))

    def room(self, tokens: int) -> int:
        """Return the largest estimate that counts as no more than this many tokens."""
        low, high = 0, tokens * 3
        while low < high:
            middle = (low + high + 1) // 2
            if self.count(middle) <= tokens:
                low = middle
            else:
                high = middle - 1
        return low

    def for_other_text(self) -> "Calibration":
        """Return a more cautious calibration, for a request that starts unlike the measured one."""
        if not self.is_believable:
            return Calibration(script_rate=self.script_rate)
        lowest = int(self.estimated * _LOWEST_RATE)
        highest = self.estimated * _HIGHEST_RATE
        return replace(self, reported=min(max(self.reported, lowest), highest))
