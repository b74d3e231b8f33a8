"""Reads three public data sets as histories with questions. The data is not in this project.

LoCoMo: Maharana et al., ACL 2024, CC BY-NC 4.0. LongMemEval: Wu et al., ICLR 2025, MIT.
HeQ: Webiks, for MAFAT and Israel's National NLP Plan, CC BY 4.0.
"""

import json
import re
from dataclasses import dataclass, field, replace
from datetime import UTC, datetime
from pathlib import Path


@dataclass(frozen=True)
class Line:
    """One message of a data set. Questions refer to it by its `label`."""

    label: str
    role: str
    text: str
    created_at: datetime


@dataclass(frozen=True)
class Question:
    """A question, whose `evidence` is the labels of the lines that answer it."""

    text: str
    evidence: set[str]
    # The id that the data set gives the question, if any.
    id: str = ""


@dataclass
class History:
    """One user's conversations, and the questions to ask about them."""

    conversations: list[list[Line]] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)


def locomo(folder: Path) -> list[History]:
    """Read LoCoMo as one history for each sample, in which both speakers count as the user."""
    histories = []
    for sample in json.loads((folder / "locomo-first5.json").read_text()):
        history = History()
        sessions = sample["conversation"]
        for name in filter(re.compile(r"session_\d+").fullmatch, sessions):
            created_at = datetime.strptime(sessions[f"{name}_date_time"], "%I:%M %p on %d %B, %Y")
            history.conversations.append(
                [
                    Line(
                        line["dia_id"],
                        "user",
                        f"{line['text']} {line.get('blip_caption', '')}".strip(),
                        created_at.replace(tzinfo=UTC),
                    )
                    for line in sessions[name]
                ]
            )
        known = {line.label for conversation in history.conversations for line in conversation}
        for entry in sample["qa"]:
            evidence = set(re.findall(r"D\d+:\d+", " ".join(entry["evidence"]))) & known
            # Category 5 holds the adversarial questions, which the conversation does not answer.
            if entry["category"] <= 4 and evidence:
                history.questions.append(Question(entry["question"], evidence))
        histories.append(history)
    return histories


def longmemeval(folder: Path) -> list[History]:
    """Read LongMemEval's questions on time as a single history that holds every scenario."""
    return [_read_longmemeval(folder / "longmemeval-50.json")]


def longmemeval_mixed(folder: Path) -> list[History]:
    """Read LongMemEval's questions of five other kinds, with `longmemeval` as distractors.

    This file marks whole sessions as evidence, so all the lines of a session share its label.
    """
    path = folder / "longmemeval-mixed-25.json"
    conversations = [
        [replace(line, label=line.label.partition("/")[0]) for line in lines]
        for lines in _read_longmemeval(path).conversations
    ]
    questions = [
        Question(question["prompt"], set(question["expectedSourceStepIds"]))
        for scenario in json.loads(path.read_text())["scenarios"]
        for question in scenario["questions"]
    ]
    return [History(conversations + longmemeval(folder)[0].conversations, questions)]


def _read_longmemeval(path: Path) -> History:
    history = History()
    for scenario in json.loads(path.read_text())["scenarios"]:
        evidence = set()
        for step in scenario["steps"]:
            created_at = datetime.strptime(step["metadata"]["session_date"][:10], "%Y/%m/%d")
            pieces = re.split(
                r"\n\nTurn \d+ \((user|assistant)( \[evidence\])?\): ", step["content"]
            )
            conversation = []
            # After a preamble, the pieces come in threes: role, evidence marker and text.
            for position, start in enumerate(range(1, len(pieces), 3)):
                role, is_evidence, text = pieces[start : start + 3]
                label = f"{step['id']}/{position}"
                conversation.append(Line(label, role, text, created_at.replace(tzinfo=UTC)))
                if is_evidence:
                    evidence.add(label)
            history.conversations.append(conversation)
        history.questions += [
            Question(question["prompt"], evidence) for question in scenario["questions"]
        ]
    return history


def assistant_said(folder: Path) -> list[History]:
    """Return LongMemEval's history, with model-written questions on what the assistant said."""
    entries = json.loads((folder / "longmemeval-assistant-questions.json").read_text())
    questions = [
        Question(entry["question"], {f"{entry['step']}/{entry['position']}"}) for entry in entries
    ]
    return [History(longmemeval(folder)[0].conversations, questions)]


def heq(folder: Path) -> list[History]:
    """Read HeQ, which is in Hebrew, as a single history with a conversation for each sentence."""
    history = History()
    created_at = datetime(2023, 1, 1, tzinfo=UTC)
    articles = json.loads((folder / "heq-val.json").read_text())["data"]
    paragraphs = [paragraph for article in articles for paragraph in article["paragraphs"]]
    for number, paragraph in enumerate(paragraphs):
        context = paragraph["context"]
        sentence_starts = [0, *(gap.end() for gap in re.finditer(r"(?<=[.!?])\s+(?=\S)", context))]
        for start, end in zip(sentence_starts, [*sentence_starts[1:], len(context)], strict=True):
            history.conversations.append(
                [Line(f"{number}/{start}", "user", context[start:end], created_at)]
            )
        for entry in paragraph["qas"]:
            if not entry["is_impossible"]:
                answer_start = entry["answers"][0]["answer_start"]
                start = max(start for start in sentence_starts if start <= answer_start)
                history.questions.append(
                    Question(entry["question"], {f"{number}/{start}"}, entry["id"])
                )
    return [history]


def hebrew_on_english(folder: Path) -> list[History]:
    """Return LoCoMo's histories, with some of their questions model-translated into Hebrew."""
    entries = json.loads((folder / "locomo-hebrew-questions.json").read_text())
    histories = locomo(folder)
    for number, history in enumerate(histories):
        evidence = {question.text: question.evidence for question in history.questions}
        history.questions = [
            Question(entry["hebrew"], evidence[entry["english"]])
            for entry in entries
            if entry["history"] == number
        ]
    return histories


def hebrew_on_both(folder: Path) -> list[History]:
    """Return `hebrew_on_english`, with HeQ's sentences added to each history as distractors."""
    distractors = heq(folder)[0].conversations
    return [
        History(history.conversations + distractors, history.questions)
        for history in hebrew_on_english(folder)
    ]


def english_on_hebrew(folder: Path) -> list[History]:
    """Return HeQ's history, with a random 60 of its questions model-translated into English."""
    translations = json.loads(Path(__file__).with_name("heq_in_english.json").read_text())
    [history] = heq(folder)
    history.questions = [
        replace(question, text=translations[question.id])
        for question in history.questions
        if question.id in translations
    ]
    return [history]


def everyday_prompts(folder: Path) -> list[str]:
    """Return model-written prompts, in English and Hebrew, that should recall nothing."""
    return (folder / "everyday-prompts.txt").read_text().splitlines()


DATA_SETS = {"LoCoMo": locomo, "LongMemEval": longmemeval, "HeQ": heq}
