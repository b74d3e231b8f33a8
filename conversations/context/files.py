"""The forms in which an attached file goes to a model: as it is, as text, in part or not at all."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from enum import StrEnum
from functools import cached_property

from pydantic_ai.messages import BinaryContent, UserContent

from conversations import prompts, token_count
from conversations.context import samples
from conversations.context.samples import Sample
from conversations.spans import Span, characters_in, merged
from conversations.values import TOKENS_PER_SCAN, Attached

# The blank line after a file, and the placeholder of one that is sent as it is.
_TOKENS_AROUND_A_FILE = 8
# Room for the figures in the sentence that says how much of a file was sent.
_TOKENS_FOR_FIGURES = 6
_MOST_PAGES_NAMED = 20


class Delivery(StrEnum):
    """How a file reaches the model. Manifests store these values."""

    # The image or PDF itself is sent.
    NATIVE = "native"
    # All of the file's text is sent.
    WHOLE = "whole"
    # Samples of the text are sent, or none if there is no room at all.
    PART = "part"
    # The model cannot take the file, and is told only that it was attached.
    UNREAD = "unread"
    # The file's contents are not stored, so the model is told the same.
    MISSING = "missing"


@dataclass(frozen=True)
class FileText:
    """As much of a file's text as a request could use."""

    # The number of characters in all of the text.
    length: int = 0
    # All of the text, or "" if it is over the budget.
    whole: str = ""
    # The most wanted come first.
    samples: tuple[Sample, ...] = ()
    # If the file is a table, the position at which each row ends, the header first.
    row_ends: Sequence[int] = ()


@dataclass(frozen=True)
class SentFile:
    """An attached file as one request sends it."""

    attached: Attached
    delivery: Delivery
    text: FileText = FileText()
    # The samples that a PART sends.
    samples: tuple[Sample, ...] = ()
    # Whether the file is from a compacted turn, and is sent again since the message refers to it.
    is_earlier: bool = False
    # Whether the model has the `read_file` tool.
    can_read_more: bool = False
    # The scanned pages of a PDF that go as images when all of its text is sent.
    scans: tuple[int, ...] = ()

    @property
    def sent_scans(self) -> tuple[int, ...]:
        return self.scans if self.delivery == Delivery.WHOLE else ()

    @property
    def unread_pages(self) -> tuple[int, ...]:
        """The scanned pages that the model misses if it is sent the text."""
        return tuple(page for page in self.attached.unread_pages if page not in self.sent_scans)

    @property
    def has_bytes(self) -> bool:
        """Whether anything but text is sent."""
        return self.delivery == Delivery.NATIVE or bool(self.sent_scans)

    @property
    def spans(self) -> list[Span]:
        """The stretches of the text that are sent."""
        if self.delivery in (Delivery.NATIVE, Delivery.WHOLE):
            return [(0, self.text.length)]
        return merged((sample.start, sample.end) for sample in self.samples)

    @property
    def can_shrink(self) -> bool:
        """Whether a smaller form will do. A picture has none, unless it is only sent again."""
        if self.text.length or self.sent_scans:
            return True
        return self.is_earlier and self.delivery == Delivery.NATIVE

    @cached_property
    def tokens(self) -> int:
        native_tokens = self.attached.native_tokens if self.delivery == Delivery.NATIVE else 0
        native_tokens += len(self.sent_scans) * (TOKENS_PER_SCAN + _TOKENS_AROUND_A_FILE)
        return token_count.estimate(self.prompt_text) + native_tokens + _TOKENS_AROUND_A_FILE

    @cached_property
    def smallest(self) -> "SentFile":
        """The form that takes the fewest tokens. For a long file, that only names it."""
        if not self.can_shrink:
            return self
        unscanned = replace(self, scans=())
        named = replace(unscanned, delivery=Delivery.PART, samples=())
        if self.delivery != Delivery.PART and unscanned.tokens <= named.tokens:
            return unscanned
        return named

    @cached_property
    def as_text(self) -> "SentFile":
        """The form that sends a PDF's text in its place. Any other file stays as it is."""
        if self.delivery == Delivery.NATIVE and self.text.whole:
            return replace(self, delivery=Delivery.WHOLE)
        return self

    @property
    def full_tokens(self) -> int:
        """The tokens that it takes when nothing is left out, even if that is over the budget."""
        if self.delivery == Delivery.PART:
            return self.smallest.tokens + (self.attached.text_tokens or self.attached.native_tokens)
        return self.tokens

    def within(self, room: int) -> "SentFile":
        """Return the fullest form that takes at most `room` tokens, or else the smallest."""
        text = self.as_text
        with_fewer_scans = [
            replace(text, scans=text.scans[:count])
            for count in reversed(range(len(text.sent_scans)))
        ]
        for form in (self, text, *with_fewer_scans):
            if form.delivery != Delivery.PART and form.tokens <= room:
                return form
        if self.smallest.delivery != Delivery.PART:
            return self.smallest
        gap_tokens = token_count.estimate(self._gap(self.text.length))
        room -= self.smallest.tokens + _TOKENS_FOR_FIGURES
        chosen: list[Sample] = []
        for sample in self.text.samples:
            room -= gap_tokens
            tokens = token_count.estimate(sample.text)
            if tokens > room:
                opening = sample.text[: token_count.fitting_length(sample.text, room)]
                if opening and not chosen:
                    chosen.append(Sample(0, opening))
                break
            chosen.append(sample)
            room -= tokens
        return replace(self.smallest, samples=tuple(chosen))

    @cached_property
    def prompt_text(self) -> str:
        """The text that presents this file in the prompt."""
        name = self.attached.name
        lines = []
        if self.attached.generated:
            lines.append(prompts.GENERATED_FILE)
        if self.delivery in (Delivery.UNREAD, Delivery.MISSING):
            return "\n".join([*lines, prompts.UNREAD_FILE.format(name=name)])
        if self.is_earlier and not lines:
            lines.append(prompts.EARLIER_FILE)
        if self.delivery == Delivery.NATIVE:
            return "\n".join([*lines, prompts.FILE_FOLLOWS.format(name=name)])
        if self.delivery == Delivery.WHOLE:
            lines.append(prompts.FILE.format(name=name, text=self.text.whole.strip("\n")))
        else:
            amount = self._amount_sent()
            lines.append(prompts.PART_OF_FILE.format(name=name, amount=amount, text=self._quoted()))
            if self.can_read_more and self.text.length:
                lines.append(prompts.READ_MORE)
        if pages := self.unread_pages:
            named = ", ".join(map(str, pages[:_MOST_PAGES_NAMED]))
            lines.append(prompts.UNREAD_PAGES.format(count=len(pages), pages=named))
        if self.attached.omissions:
            lines.append(prompts.about_omissions(self.attached.omissions))
        if self.sent_scans:
            lines.append(prompts.SCANS_FOLLOW.format(pages=", ".join(map(str, self.sent_scans))))
        return "\n".join(lines)

    def _amount_sent(self) -> str:
        if row_ends := self.text.row_ends:
            sent = samples.rows_in(self.spans, row_ends)
            return prompts.ROWS_SENT.format(sent=sent, total=len(row_ends) - 1)
        percent = 100 * characters_in(self.spans) // max(self.text.length, 1)
        return prompts.SHARE_SENT.format(percent=percent)

    def _quoted(self) -> str:
        """Return the samples in the file's own order, with a mark wherever text is left out."""
        pieces = []
        position = 0
        for sample in sorted(self.samples, key=lambda sample: sample.start):
            if sample.start > position:
                pieces.append(self._gap(position))
            pieces.append(sample.text)
            position = sample.end
        if position < self.text.length:
            pieces.append(self._gap(position))
        return "".join(pieces).strip("\n")

    def _gap(self, position: int) -> str:
        return prompts.GAP_AT.format(position=position) if self.can_read_more else prompts.GAP


def share_room(files: Sequence[SentFile], room: int) -> list[SentFile]:
    """Fit files in `room` tokens beyond their smallest forms, giving each an equal share.

    The shortest go first, so that whatever they leave of their shares goes to the longer ones.
    """
    fitted = list(files)
    shortest_first = sorted(range(len(files)), key=lambda index: files[index].full_tokens)
    for done, index in enumerate(shortest_first):
        file = files[index]
        share = max(room, 0) // (len(files) - done)
        fitted[index] = file.within(file.smallest.tokens + share)
        room -= fitted[index].tokens - file.smallest.tokens
    return fitted


def _placeholders(file: SentFile) -> list[BinaryContent]:
    if file.delivery == Delivery.NATIVE:
        metadata = {"attached": file.attached}
        return [BinaryContent(b"", media_type=file.attached.media_type, vendor_metadata=metadata)]
    scan = replace(file.attached, media_type="image/jpeg", native_tokens=TOKENS_PER_SCAN)
    return [
        BinaryContent(
            b"", media_type=scan.media_type, vendor_metadata={"attached": scan, "page": page}
        )
        for page in file.sent_scans
    ]


def content_of(question: str, files: Sequence[SentFile]) -> str | list[UserContent]:
    """Return the content of a user's message: its files, then its text.

    A native file or a scan gets an empty placeholder. `file_loader.with_bytes` fills that in just
    before the request is sent, so counting or inspecting a request never reads the bytes.
    """
    items: list[UserContent] = []
    texts: list[str] = []
    for file in files:
        texts.append(file.prompt_text)
        if file.has_bytes:
            items += ["\n\n".join(texts), *_placeholders(file)]
            texts = []
    if question.strip():
        texts.append(question)
    closing_text = "\n\n".join(texts)
    if not items:
        return closing_text or prompts.NO_QUESTION
    return [*items, closing_text] if closing_text else items
