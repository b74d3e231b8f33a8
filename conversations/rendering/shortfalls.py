"""Prepares what `transcript/shortfalls.html` shows: the sentences, and what would cure them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace

from django.utils.html import format_html
from django.utils.translation import gettext as _

from conversations import shortfall_text
from conversations.events import ShortfallOut
from conversations.services.forecast import forecast
from conversations.shortfalls import Reason, Shortfall

# This character stands for a name while its sentence is made, and no translation contains it.
_NAME_MARK = "\ufffc"
_MIN_BUDGET = 500


@dataclass(frozen=True)
class Remedy:
    """A button. `remedies.js` carries out its `action`."""

    action: str
    label: str
    budget: int | None = None


@dataclass(frozen=True)
class ShownShortfalls:
    sentences: list[str]
    remedies: list[Remedy]


def under_reply(shortfalls: Sequence[Shortfall], *, with_remedies: bool) -> ShownShortfalls:
    sentences = [
        _sentence_html(shortfall, shortfall_text.describe) for shortfall in _in_order(shortfalls)
    ]
    label = _("Ask again with all of it (about %(tokens)s tokens)")
    remedies = _remedies(shortfalls, "ask-again", label) if with_remedies else []
    return ShownShortfalls(sentences, remedies)


def before_sending(shortfalls: Sequence[Shortfall]) -> ShownShortfalls:
    sentences = [_sentence_html(shortfall, forecast) for shortfall in _in_order(shortfalls)]
    label = _("Send with all of it (about %(tokens)s tokens)")
    return ShownShortfalls(sentences, _remedies(shortfalls, "send-all", label))


def as_published(shortfalls: Sequence[ShortfallOut]) -> ShownShortfalls:
    """Show shortfalls that are already in words, without remedies."""
    sentences = [
        _isolate(shortfall.text, shortfall.name, shortfall.name) for shortfall in shortfalls
    ]
    return ShownShortfalls(sentences, [])


def _in_order(shortfalls: Sequence[Shortfall]) -> list[Shortfall]:
    """Put missing files last. An import can have dozens, and the end of a long list is folded."""
    return sorted(shortfalls, key=lambda shortfall: shortfall.reason == Reason.MISSING_FILE)


def _sentence_html(shortfall: Shortfall, word: Callable[[Shortfall], str]) -> str:
    return _isolate(word(replace(shortfall, name=_NAME_MARK)), _NAME_MARK, shortfall.name)


def _isolate(sentence: str, mark: str, name: str) -> str:
    """Put the name in place of the mark, so that the name's script cannot reorder the sentence."""
    if not mark or mark not in sentence:
        return sentence
    before, after = sentence.split(mark, 1)
    return format_html("{}<bdi>{}</bdi>{}", before, name, after)


def _remedies(shortfalls: Sequence[Shortfall], action: str, label: str) -> list[Remedy]:
    """Return each remedy once. One button cures all that a larger budget can."""
    remedies = []
    if budgets := [shortfall.budget for shortfall in shortfalls if shortfall.budget]:
        tokens = sum(shortfall.tokens for shortfall in shortfalls if shortfall.budget)
        budget = max(*budgets, _MIN_BUDGET)
        remedies.append(Remedy(action, label % {"tokens": _roughly(tokens or budget)}, budget))
    for shortfall in shortfalls:
        remedy = _remedy_besides_budget(shortfall)
        if remedy and remedy not in remedies:
            remedies.append(remedy)
    return remedies


def _remedy_besides_budget(shortfall: Shortfall) -> Remedy | None:
    match shortfall.reason:
        case Reason.LONG_HISTORY:
            label = _("Summarise all of it (about %(tokens)s tokens)…")
            return Remedy("summarise", label % {"tokens": _roughly(shortfall.tokens)})
        case Reason.CUT_BY_SERVER | Reason.DROPPED_TURNS:
            return Remedy("retry", _("Retry"))
        case Reason.MISSING_FILE:
            return Remedy("attach", _("Attach it again"))
        case Reason.OMISSIONS | Reason.PART_OF_PAGE:
            return None
    return None if shortfall.budget else Remedy("pick-model", _("Pick another model"))


def _roughly(tokens: int) -> str:
    """Format an estimate with two significant digits."""
    return f"{round(tokens, 2 - len(str(tokens))):,}"
