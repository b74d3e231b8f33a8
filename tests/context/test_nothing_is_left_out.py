"""Every piece of input is sent, summarised, switched off or named in a shortfall.

Each line of every message, file, result and note carries its own mark, so the tests can tell from
a request's text alone what it holds. They never trust the builder's account of what it sent.
"""

import hashlib
import re
import shutil
from dataclasses import dataclass, replace
from datetime import UTC, datetime
from itertools import count

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic_ai import messages as ai

from conversations import prompts, token_count
from conversations.compaction import plan
from conversations.context import builder
from conversations.context.file_loader import load_files
from conversations.context.history import PastTurn
from conversations.context.inputs import ContextInputs, Elsewhere, NoteText, Pin, SummaryText
from conversations.files import storage
from conversations.shortfalls import Reason
from conversations.token_count import Calibration
from conversations.values import Attached, FileKind, Kind, Limits, Modalities, Part, Role

pytestmark = pytest.mark.any_database

MARK = re.compile(r"<\w+#\d+>")
PICTURE_TOKENS = 260
NOW = datetime(2026, 3, 2, tzinfo=UTC)
# These carry no marks, since they may give way without a word. They must crowd nothing else out.
ELSEWHERE = tuple(Elsewhere(n, 0, "Said before. " * 20, Role.USER, NOW, "Old") for n in range(4))

fillers = st.sampled_from(["some plain words", "כמה מילים בעברית", "{1}[2](3)"])
short_texts = st.tuples(fillers, st.sampled_from([1, 1, 3, 25]))
long_texts = st.tuples(fillers, st.sampled_from([1, 10, 60, 150, 400, 1_200]))
file_kinds = st.sampled_from(["txt", "txt", "txt", "csv", "png", "scan", "lost"])
files = st.lists(st.tuples(file_kinds, long_texts), max_size=3)
results = st.lists(long_texts, max_size=2)
turns = st.fixed_dictionaries(
    {
        "text": short_texts,
        "files": st.just([]) | files,
        "results": st.just([]) | results,
        "pinned": st.sampled_from([False, False, False, True]),
    }
)
cases = st.fixed_dictionaries(
    {
        "turns": st.lists(turns, max_size=6),
        "text": short_texts,
        "files": files,
        "steps": st.lists(st.lists(long_texts, min_size=1, max_size=2), max_size=2),
        "notes": st.integers(0, 3),
        "budget": st.integers(1_500, 12_000),
        "rate": st.sampled_from([1, 1.4]),
        "sees": st.booleans(),
        "tool_history": st.booleans(),
        "summary_fails": st.booleans(),
    }
)


@dataclass
class Piece:
    """A message, a file, a tool result or a note."""

    kind: str
    name: str
    marks: list[str]
    turn_id: int | None = None
    attached: Attached | None = None


class Maker:
    """Turns a case into the inputs of a request, and lists the pieces that it made."""

    def __init__(self, case, owner_id):
        self.case = case
        self.owner_id = owner_id
        self.pieces = []
        self.numbers = count(1)

    def text(self, kind, shape, turn_id, name=None):
        filler, lines = shape
        name = name or f"{kind}{next(self.numbers)}"
        marks = [f"<{name.replace('.', '_')}#{line}>" for line in range(lines)]
        self.pieces.append(Piece(kind, name, marks, turn_id))
        separator = "," if name.endswith("csv") else " "
        return "\n".join(f"{filler}{separator}{mark}" for mark in marks)

    def file(self, kind, shape, turn_id):
        number = next(self.numbers)
        name = f"file{number}.{kind}"
        text = self.text("file", shape, turn_id, name)
        if kind == "csv":
            text = f"words,mark\n{text}"
        digest = hashlib.sha256(text.encode()).hexdigest()
        attached = Attached(
            number, name, FileKind.TEXT, digest, text_tokens=token_count.estimate(text)
        )
        if kind == "png":
            attached = Attached(number, name, FileKind.IMAGE, digest, native_tokens=PICTURE_TOKENS)
        elif kind == "scan":
            native_tokens = 1_600 + attached.text_tokens
            attached = replace(
                attached, kind=FileKind.PDF, pages=2, unread_pages=(2,), native_tokens=native_tokens
            )
        if kind != "lost":
            storage.path_of(self.owner_id, digest).touch()
            storage.path_of(self.owner_id, digest, ".txt").write_text(text, encoding="utf-8")
        self.pieces[-1].attached = attached
        return attached

    def turn(self, turn_id, shape):
        attached = tuple(self.file(*file, turn_id) for file in shape["files"])
        question = self.text("message", shape["text"], turn_id)
        parts = [Part(0, Role.USER, Kind.TEXT, question, attachments=attached)]
        for result in shape["results"]:
            text = self.text("result", result, turn_id)
            call = {"tool_name": self.pieces[-1].name, "call_id": "call"}
            parts.append(Part(len(parts), Role.ASSISTANT, Kind.TOOL_CALL, **call))
            parts.append(Part(len(parts), Role.TOOL, Kind.TOOL_RESULT, text, **call))
        parts.append(Part(len(parts), Role.ASSISTANT, Kind.TEXT, "Done."))
        return PastTurn(turn_id, tuple(parts))

    def step(self, shapes):
        returns = []
        for shape in shapes:
            text = self.text("result", shape, None)
            returns.append(ai.ToolReturnPart(self.pieces[-1].name, text, "call"))
        calls = [ai.ToolCallPart(part.tool_name, "{}", "call") for part in returns]
        return [ai.ModelResponse(calls), ai.ModelRequest(returns)]

    def make(self):
        case = self.case
        self.turns = [self.turn(number, shape) for number, shape in enumerate(case["turns"], 1)]
        self.files = [self.file(*file, None) for file in case["files"]]
        self.question = self.text("message", case["text"], None)
        self.steps = [message for shapes in case["steps"] for message in self.step(shapes)]
        self.notes = tuple(
            NoteText(number, self.text("note", ("a fact", 1), None))
            for number in range(case["notes"])
        )
        return self

    def inputs(self, budget, covered=0):
        modalities = Modalities(self.case["sees"], self.case["sees"])

        def load(attached):
            return load_files(self.owner_id, attached, modalities, budget)

        loaded = [replace(turn, files=load(turn.parts[0].attachments)) for turn in self.turns]
        pins = [
            Pin(turn.id, turn.id, Role.USER, turn.parts[0].content, turn.files)
            for turn, shape in zip(loaded, self.case["turns"], strict=True)
            if shape["pinned"]
        ]
        return ContextInputs(
            model="any",
            limits=Limits(budget),
            instructions=prompts.ASSISTANT,
            with_tool_history=self.case["tool_history"],
            pins=tuple(pins),
            summary=SummaryText(None, covered, "What was said. " * 10) if covered else None,
            turns=tuple(loaded[covered:]),
            notes=self.notes,
            elsewhere=self.case.get("elsewhere", ELSEWHERE),
            today=NOW.date(),
            modalities=modalities,
            files=load(self.files),
            calibration=Calibration(script_rate=self.case["rate"]),
        )

    def request(self, budget, covered=0):
        """Return the request, after any compaction that a turn would run, and the turns covered."""
        inputs = self.inputs(budget, covered)
        request = builder.assemble(inputs, self.question, self.steps)
        if not request.dropped or self.case["summary_fails"]:
            return request, covered
        covered += plan.turns_to_compact(inputs, limit=request.limit, reserved=request.reserved)
        return builder.assemble(self.inputs(budget, covered), self.question, self.steps), covered


def text_of(request):
    return "\n".join(
        token_count.text_of(part) for message in request.messages for part in message.parts
    )


def native_names(request):
    contents = [message.parts[0].content for message in request.messages[::2]]
    items = [item for content in contents if isinstance(content, list) for item in content]
    return {file.name for file in map(token_count.attachment_behind, items) if file}


def check_file(piece, sent, request):
    """A file is whole and has no shortfall, or has one whose figures are true."""
    reasons = {one.reason: one for one in request.shortfalls if one.name == piece.name}
    if piece.name in native_names(request):
        assert not reasons
        return
    if piece.name.endswith(("png", "lost")):
        assert reasons
        return
    assert (Reason.UNREAD_PAGES in reasons) == piece.name.endswith("scan")
    sent_lines = len(sent.intersection(piece.marks))
    part = reasons.get(Reason.PART_OF_FILE) or reasons.get(Reason.PART_OF_TABLE)
    assert (part is None) == (sent_lines == len(piece.marks))
    if part and piece.name.endswith("csv"):
        assert part.total == len(piece.marks)
        # The opening may stop just before a row's line break, and that row is not counted.
        assert sent_lines - 1 <= part.sent <= sent_lines
    elif part:
        assert part.sent / part.total == pytest.approx(sent_lines / len(piece.marks), abs=0.1)


@pytest.fixture
def owner_id(new_user):
    owner_id = new_user().id
    folder = storage.root() / str(owner_id)
    folder.mkdir(parents=True)
    yield owner_id
    shutil.rmtree(folder)


def test_every_piece_is_sent_summarised_switched_off_or_named(owner_id):
    @settings(max_examples=150)
    @given(cases)
    def check(case):
        made = Maker(case, owner_id).make()
        request, covered = made.request(case["budget"])
        if builder.minimum_tokens(made.inputs(case["budget"]), "") < case["budget"] * 0.7:
            assert request.tokens <= request.limit
        text = text_of(request)
        sent = set(MARK.findall(text))
        reasons = [shortfall.reason for shortfall in request.shortfalls]
        pinned = {number for number, turn in enumerate(case["turns"], 1) if turn["pinned"]}
        for piece in made.pieces:
            is_whole = sent.issuperset(piece.marks)
            is_held_by_pin = piece.turn_id in pinned and piece.kind != "result"
            is_summarised = piece.turn_id is not None and piece.turn_id <= covered
            is_switched_off = piece.kind == "result" and piece.turn_id and not case["tool_history"]
            if is_switched_off or (is_summarised and not is_held_by_pin):
                assert sent.isdisjoint(piece.marks)
            elif piece.turn_id in request.dropped and not is_held_by_pin:
                assert Reason.DROPPED_TURNS in reasons
            elif piece.kind == "file":
                check_file(piece, sent, request)
            elif piece.kind == "result":
                is_named = any(shortfall.name == piece.name for shortfall in request.shortfalls)
                assert is_named or is_whole
            elif piece.kind == "note":
                assert is_whole != (Reason.DROPPED_NOTES in reasons)
            else:
                assert is_whole
        if not case["summary_fails"]:
            assert not request.dropped
        if request.dropped and request.tokens < request.limit - 100:
            assert prompts.TURNS_LEFT_OUT in text

        # Asking again with the budget that a shortfall offers cures it.
        if offered := [one for one in request.shortfalls if one.budget]:
            again, _covered = made.request(offered[0].budget, covered)
            uncured = {(one.reason, one.name) for one in again.shortfalls}
            assert uncured.isdisjoint((one.reason, one.name) for one in offered)

    check()


def test_input_that_fits_is_sent_whole_with_no_shortfall(owner_id):
    def is_readable(case):
        kinds = [kind for turn in (case, *case["turns"]) for kind, _shape in turn["files"]]
        return "lost" not in kinds

    @settings(max_examples=40)
    @given(cases.filter(is_readable))
    def check(case):
        made = Maker(case | {"sees": True, "tool_history": True, "elsewhere": ()}, owner_id).make()
        with_all_the_room, _covered = made.request(10_000_000)
        # Each file is measured with a few tokens to spare.
        budget = with_all_the_room.tokens + 20 * len(with_all_the_room.files)
        request, covered = made.request(budget)
        assert request.shortfalls == []
        assert covered == 0
        assert text_of(request) == text_of(with_all_the_room)

    check()
