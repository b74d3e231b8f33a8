"""Scores how likely a passage is to hold an answer, whatever the subject of the question."""

import numpy as np
from django.db.models import F
from django.db.models.functions import Substr

from conversations.models import Passage
from conversations.search import keys, periods
from conversations.search.keys import Keys
from conversations.search.query import Query
from conversations.search.ranking import Scores

# A longer passage more often states a fact. It gains up to this much, at `_FULL_LENGTH` words.
LENGTH_WEIGHT = 2
_FULL_LENGTH = 40
# What a passage gains if it mentions a time and the query asks when.
_TIME_WEIGHT = 1.5
# What a passage loses if it ends with a question.
_QUESTION_WEIGHT = 0.5


def scores_of(passage_keys: Keys, query: Query) -> Scores:
    """Return each passage's score, on the scale of `meaning.py`. Queries the database."""
    lengths = np.minimum(keys.lengths(passage_keys), _FULL_LENGTH)
    scores: Scores = LENGTH_WEIGHT * np.log1p(lengths) / np.log1p(_FULL_LENGTH)
    if not query.is_question:
        return scores
    slots = keys.slots(passage_keys).tolist()
    text = Substr("message__content", F("start") + 1, F("end") - F("start"))
    in_messages = Passage.objects.filter(slot__in=slots, message__isnull=False)
    texts = dict(in_messages.values_list("slot", text))
    asks_when = periods.asks_when(query.text)
    for position, slot in enumerate(slots):
        passage = texts.get(slot, "")
        if asks_when and periods.mentions_time(passage):
            scores[position] += _TIME_WEIGHT
        if passage.rstrip().endswith("?"):
            scores[position] -= _QUESTION_WEIGHT
    return scores.clip(min=0)
