"""Learns how far one model's real token counts are from Chatsite's estimates, for each script.

Tokenizers agree fairly well on English. On Hebrew they range from a third of a token a letter to
more than one, so a single correction for all text would be wrong whenever the language changes.
"""

from collections import Counter
from dataclasses import dataclass, field

from conversations import token_count

# The estimated tokens of some text, by script. Tools' definitions, and what a provider adds around
# each message, count as two more scripts.
Mix = Counter[str]
TOOLS = "tools"
FRAMING = "framing"


@dataclass(frozen=True)
class _Range:
    """The rates that a script can have, and how unsure its rate is, as a variance."""

    lowest: float
    highest: float
    variance: float


_RANGES = {
    "latin": _Range(0.8, 2, 0.02),
    "symbols": _Range(0.8, 2, 0.1),
    TOOLS: _Range(0.8, 2, 0.1),
    FRAMING: _Range(0.8, 2, 0.1),
}
_RANGE_OF_OTHER_SCRIPTS = _Range(0.5, 4, 0.5)
# About this many tokens of a count come from the provider's own framing, and belong to no script.
_FRAMING_TOKENS = 30
_MOST_FRAMING_TOKENS = 200
# A count within this share of the prediction teaches nothing, which spares most turns a write.
_CLOSE_ENOUGH = 0.04
# Any model counts at least this share of the tokens that are estimated for Latin letters.
SURELY_COUNTED_SHARE = 0.6
# For other scripts, it counts at least this share of the tokens that its learned rate predicts.
_SURELY_COUNTED_SHARE_OTHERWISE = 0.3


def _range_of(script: str) -> _Range:
    return _RANGES.get(script, _RANGE_OF_OTHER_SCRIPTS)


def mix_of(text: str) -> Mix:
    # The unary plus drops the scripts that have no tokens.
    return +Counter(token_count.estimate_by_script(text))


@dataclass(frozen=True)
class Rates:
    """A model's real tokens for each estimated token, by script. An unmeasured script has 1."""

    by_script: dict[str, float] = field(default_factory=dict)

    def rate_for(self, mix: Mix) -> float:
        """Return the real tokens for each estimated token of a text with this mix of scripts."""
        if not mix.total():
            return 1
        real = sum(tokens * self.by_script.get(script, 1) for script, tokens in mix.items())
        return round(real / mix.total(), 3)

    def fewest_tokens(self, mix: Mix) -> float:
        """Return the fewest tokens that this model could count in a text with this mix."""
        fewest = 0.0
        for script, tokens in mix.items():
            if script == "latin":
                fewest += tokens * SURELY_COUNTED_SHARE
            else:
                fewest += tokens * self.by_script.get(script, 1) * _SURELY_COUNTED_SHARE_OTHERWISE
        return fewest

    def learning_from(self, mix: Mix, counted: int) -> "Rates":
        """Return the rates corrected by the provider's count of a text with this mix.

        The error is shared among the scripts by their size and by how unsure their rates are, so
        an error in a Hebrew request with English instructions goes almost all to Hebrew.
        """
        most = sum(tokens * _range_of(script).highest for script, tokens in mix.items())
        is_plausible = (
            mix.total() * token_count.MIN_BELIEVABLE_SHARE <= counted <= most + _MOST_FRAMING_TOKENS
        )
        error = counted - mix.total() * self.rate_for(mix)
        if not is_plausible or abs(error) <= max(counted * _CLOSE_ENOUGH, _FRAMING_TOKENS):
            return self
        spread = _FRAMING_TOKENS**2 + sum(
            _range_of(script).variance * tokens**2 for script, tokens in mix.items()
        )
        learned = dict(self.by_script)
        for script, tokens in mix.items():
            possible = _range_of(script)
            rate = learned.get(script, 1) + error * possible.variance * tokens / spread
            learned[script] = round(min(max(rate, possible.lowest), possible.highest), 2)
        return Rates(learned)
