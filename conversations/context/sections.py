"""The sections that a request is made of, each with its estimated tokens.

The functions that make a section return a list, which is empty if there is nothing to send.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from datetime import date
from enum import StrEnum
from itertools import groupby

from pydantic_ai import messages as ai

from conversations import prompts, token_count
from conversations.context.files import SentFile, content_of
from conversations.context.inputs import ContextInputs, Elsewhere, Excerpt, NoteText, Pin, Recalled

# No summary is cut to fewer tokens than this.
MIN_SUMMARY_TOKENS = 30


class SectionName(StrEnum):
    """The kinds of section in a request."""

    INSTRUCTIONS = "instructions"
    TOOLS = "tools"
    PROJECT_FILES = "project_files"
    NOTES = "notes"
    SUMMARY = "summary"
    PINS = "pins"
    TURNS = "turns"
    ELSEWHERE = "elsewhere"
    RECALL = "recall"
    EXCERPTS = "excerpts"
    DATE = "date"
    MESSAGE = "message"
    STEPS = "steps"


@dataclass(frozen=True)
class Section:
    """A piece of a request, with its estimated tokens."""

    name: SectionName
    estimate: int
    messages: list[ai.ModelMessage] = field(default_factory=list)
    # The content of a section that has no messages of its own, such as the instructions.
    text: str = ""
    # Whether `text` was picked for the new message, and is sent in front of it.
    is_for_message: bool = False
    # Set on the section of a past turn.
    turn_id: int | None = None

    @classmethod
    def of(cls, name: SectionName, messages: list[ai.ModelMessage]) -> "Section":
        return cls(name, token_count.estimate_messages(messages), messages)


def size_of(*groups: Iterable[Section]) -> int:
    """Return the estimated tokens of all these sections together."""
    return sum(section.estimate for group in groups for section in group)


def fixed_sections(inputs: ContextInputs) -> list[Section]:
    """Return the sections for the instructions and the tool definitions, which are never cut."""
    sections = [
        Section(
            SectionName.INSTRUCTIONS,
            token_count.estimate(inputs.instructions),
            text=inputs.instructions,
        ),
        Section(SectionName.TOOLS, token_count.estimate_schema(inputs.tools), text=inputs.tools),
    ]
    return [section for section in sections if section.text]


def project_section(files: Sequence[SentFile]) -> list[Section]:
    return preface(SectionName.PROJECT_FILES, prompts.PROJECT_FILES, files) if files else []


def pins_section(pins: Sequence[Pin], files: Sequence[SentFile] | None = None) -> list[Section]:
    """Quote the pins after their files. `files` gives other forms of those than the pins hold."""
    if not pins:
        return []
    if files is None:
        files = [file for pin in pins for file in pin.files]
    quoted = "\n\n".join(prompts.PIN.format(role=pin.role, content=pin.content) for pin in pins)
    return preface(SectionName.PINS, prompts.PINS.format(pins=quoted), files)


def summary_section(text: str) -> list[Section]:
    if not text:
        return []
    return preface(SectionName.SUMMARY, prompts.SUMMARY_PREFACE.format(summary=text))


def smallest_summary_size() -> int:
    return size_of(summary_section("…")) + MIN_SUMMARY_TOKENS


def note_line(note: NoteText) -> str:
    line = f"[{note.id}] {note.text}"
    if note.is_of_project:
        line = f"{line} {prompts.IN_PROJECT}"
    return f"{line} ({note.said_on})" if note.said_on else line


def notes_section(inputs: ContextInputs) -> list[Section]:
    """Return the section for the user's notes.

    The full set of notes rarely changes, so it goes early, where it is cached. A selection of notes
    changes every turn, so it goes with the new message.
    """
    if not inputs.notes:
        return []
    text = prompts.NOTES.format(notes="\n".join(map(note_line, inputs.notes)))
    if inputs.notes_left_out:
        return _message_prefix(SectionName.NOTES, text)
    return preface(SectionName.NOTES, text)


def left_out_section(
    *, turns: bool, files: bool, notes: bool = False, pages: bool = False
) -> list[Section]:
    """Tell the model of what is missing without a mark: turns, files, notes or web pages."""
    sentences = []
    if turns:
        sentences.append(prompts.TURNS_LEFT_OUT)
    if files:
        sentences.append(prompts.FILES_LEFT_OUT)
    if notes:
        sentences.append(prompts.NOTES_LEFT_OUT)
    if pages:
        sentences.append(prompts.PAGES_LEFT_OUT)
    if not sentences:
        return []
    return preface(SectionName.INSTRUCTIONS, " ".join([*sentences, prompts.SAY_WHAT_IS_MISSING]))


def recall_section(recalled: list[Recalled]) -> list[Section]:
    """Quote recalled passages in the order that they were written, under their dates."""
    if not recalled:
        return []
    in_order = sorted(recalled, key=lambda passage: (passage.message_id, passage.start))
    lines = []
    for day, passages in groupby(in_order, lambda passage: passage.said_at.date()):
        lines.append(f"({day})")
        lines += [f"{passage.role.capitalize()}: {passage.text.strip()}" for passage in passages]
    return _message_prefix(SectionName.RECALL, prompts.RECALLED.format(passages="\n".join(lines)))


def elsewhere_section(passages: list[Elsewhere]) -> list[Section]:
    """Quote passages of other conversations by date, so that a revision follows what it revises."""
    if not passages:
        return []
    in_order = sorted(passages, key=lambda one: (one.said_at, one.message_id, one.start))
    lines = []
    for (day, title), group in groupby(in_order, lambda one: (one.said_at.date(), one.title)):
        lines.append(f"({day}, “{title}”)" if title else f"({day})")
        for passage in group:
            source = f"File “{passage.file_name}”" if passage.file_name else passage.role.title()
            lines.append(f"{source}: {passage.text.strip()}")
    text = prompts.ELSEWHERE.format(passages="\n".join(lines))
    return _message_prefix(SectionName.ELSEWHERE, text)


def excerpts_section(excerpts: list[Excerpt]) -> list[Section]:
    return _message_prefix(SectionName.EXCERPTS, quote_excerpts(excerpts)) if excerpts else []


def quote_excerpts(excerpts: list[Excerpt]) -> str:
    """Quote the passages of each file in their own order, under the file's name."""
    in_order = sorted(excerpts, key=lambda excerpt: (excerpt.attachment_id, excerpt.start))
    files = []
    for (_id, name), passages in groupby(in_order, lambda one: (one.attachment_id, one.name)):
        quoted = prompts.GAP.join(passage.text.strip() for passage in passages)
        files.append(f"From “{name}”:\n{quoted}")
    return prompts.EXCERPTS.format(passages="\n\n".join(files))


def message_sections(
    question: str, today: date | None, files: Sequence[SentFile] = ()
) -> list[Section]:
    """Return the sections for today's date and the new message."""
    if not (question or files):
        return []
    message = Section.of(SectionName.MESSAGE, [user_message(question, files)])
    if today is None:
        return [message]
    text = prompts.TODAY.format(day=today)
    size = token_count.estimate(f"{text}\n\n")
    return [Section(SectionName.DATE, size, text=text, is_for_message=True), message]


def user_message(text: str, files: Sequence[SentFile]) -> ai.ModelRequest:
    return ai.ModelRequest([ai.UserPromptPart(content_of(text, files))])


def preface(name: SectionName, text: str, files: Sequence[SentFile] = ()) -> list[Section]:
    """Make a section that is sent as a user's message and the model's acknowledgement.

    An exchange of its own keeps roles alternating, and leaves the turns after it untouched.
    """
    acknowledgement = ai.ModelResponse([ai.TextPart(prompts.ACKNOWLEDGEMENT)])
    return [Section.of(name, [user_message(text, files), acknowledgement])]


def _message_prefix(name: SectionName, text: str) -> list[Section]:
    """Make a section whose text is sent in front of the new message."""
    size = token_count.estimate(f"{text}\n\n{prompts.NEW_MESSAGE_FOLLOWS}\n")
    return [Section(name, size, text=text, is_for_message=True)]
