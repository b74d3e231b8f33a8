"""Reads three public data sets as histories with questions. None of them is in this project.

LoCoMo: Maharana et al., ACL 2024, CC BY-NC 4.0. LongMemEval: Wu et al., ICLR 2025, MIT.
HeQ: Webiks, for MAFAT and Israel's National NLP Plan, CC BY 4.0.
"""

import json
import re
from dataclasses import dataclass, field
from datetime import UTC, datetime
from pathlib import Path


@dataclass(frozen=True)
class Said:
    label: str
    role: str
    text: str
    at: datetime


@dataclass(frozen=True)
class Question:
    text: str
    evidence: set[str]


@dataclass
class History:
    conversations: list[list[Said]] = field(default_factory=list)
    questions: list[Question] = field(default_factory=list)


def locomo(folder: Path) -> list[History]:
    histories = []
    for sample in json.loads((folder / "locomo-first5.json").read_text()):
        history, talk = History(), sample["conversation"]
        for name in filter(re.compile(r"session_\d+").fullmatch, talk):
            at = datetime.strptime(talk[f"{name}_date_time"], "%I:%M %p on %d %B, %Y")
            history.conversations.append(
                [
                    Said(
                        line["dia_id"],
                        "user",
                        f"{line['text']} {line.get('blip_caption', '')}".strip(),
                        at.replace(tzinfo=UTC),
                    )
                    for line in talk[name]
                ]
            )
        known = {said.label for conversation in history.conversations for said in conversation}
        for asked in sample["qa"]:
            evidence = set(re.findall(r"D\d+:\d+", " ".join(asked["evidence"]))) & known
            if asked["category"] <= 4 and evidence:
                history.questions.append(Question(asked["question"], evidence))
        histories.append(history)
    return histories


def longmemeval(folder: Path) -> list[History]:
    history = History()
    for scenario in json.loads((folder / "longmemeval-50.json").read_text())["scenarios"]:
        evidence = set()
        for step in scenario["steps"]:
            at = datetime.strptime(step["metadata"]["session_date"][:10], "%Y/%m/%d")
            pieces = re.split(
                r"\n\nTurn \d+ \((user|assistant)( \[evidence\])?\): ", step["content"]
            )
            conversation = []
            for start in range(1, len(pieces), 3):
                role, is_evidence, text = pieces[start : start + 3]
                label = f"{scenario['id']}/{step['id']}/{start}"
                conversation.append(Said(label, role, text, at.replace(tzinfo=UTC)))
                if is_evidence:
                    evidence.add(label)
            history.conversations.append(conversation)
        history.questions += [Question(q["prompt"], evidence) for q in scenario["questions"]]
    return [history]


def heq(folder: Path) -> list[History]:
    history, at = History(), datetime(2023, 1, 1, tzinfo=UTC)
    articles = json.loads((folder / "heq-val.json").read_text())["data"]
    for number, paragraph in enumerate(p for article in articles for p in article["paragraphs"]):
        context = paragraph["context"]
        starts = [0, *(gap.end() for gap in re.finditer(r"(?<=[.!?])\s+(?=\S)", context))]
        for start, end in zip(starts, [*starts[1:], len(context)], strict=True):
            history.conversations.append(
                [Said(f"{number}/{start}", "user", context[start:end], at)]
            )
        for asked in paragraph["qas"]:
            if not asked["is_impossible"]:
                answer_at = asked["answers"][0]["answer_start"]
                start = max(start for start in starts if start <= answer_at)
                history.questions.append(Question(asked["question"], {f"{number}/{start}"}))
    return [history]


DATA_SETS = {"LoCoMo": locomo, "LongMemEval": longmemeval, "HeQ": heq}
