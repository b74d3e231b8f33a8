"""Reads the model's answer. One that is not wholly in the agreed shape is not used at all."""

import re
from datetime import date
from enum import StrEnum

from pydantic import BaseModel, Field, ValidationError, field_validator

MAX_FACTS = 40
# A model that writes more than this is rambling, and is hung up on.
MAX_CHARACTERS = 12_000

_JSON = re.compile(r"\{.*\}|\[\s*(?:\{.*\}\s*)?\]", re.DOTALL)


class Unreadable(Exception):
    """The model's answer cannot be used."""


class Verdict(StrEnum):
    NEW = "new"
    REPEATS = "repeats"
    CHANGES = "changes"
    ENDS = "ends"


class Fact(BaseModel):
    """One thing that the model found. Nothing in it is believed before `checks` has seen it."""

    sentences: list[int]
    verdict: Verdict
    text: str | None = None
    note: int | None = None
    until: date | None = None
    sensitive: bool | None = None

    @field_validator("note", "until", "sensitive", mode="before")
    @classmethod
    def blank_means_none(cls, value: object) -> object:
        return None if value == "" else value


class _Answer(BaseModel):
    facts: list[Fact] = Field(max_length=MAX_FACTS)


def facts_in(answer: str) -> list[Fact]:
    """Return the facts in an answer, or raise Unreadable."""
    # Models often put a code fence, or a line of their own, around the JSON.
    found = _JSON.search(answer)
    json_text = found[0] if found else ""
    if json_text.startswith("["):
        # Some models give the list without the object around it.
        json_text = f'{{"facts": {json_text}}}'
    try:
        return _Answer.model_validate_json(json_text).facts
    except ValidationError as error:
        raise Unreadable(error.errors()[0]["type"]) from None
