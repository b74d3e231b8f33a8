"""The report of what an import did, which the terminal, the page and the API all show."""

from collections import Counter
from dataclasses import dataclass, field
from typing import Any

from django.utils.translation import get_language_bidi
from django.utils.translation import gettext as _

from memory.text.cleaning import one_line

_MAX_PROBLEMS = 100
# Once there are this many different reasons for skipping, new reasons are counted as "Other".
_MAX_REASONS = 20


@dataclass
class Report:
    """The counts and problems of one import. The first three counts are of conversations."""

    imported: int = 0
    updated: int = 0
    skipped: int = 0
    messages: int = 0
    notes: int = 0
    projects: int = 0
    # How many entries were skipped for each reason.
    reasons: Counter[str] = field(default_factory=Counter)
    # How many files, edits and recordings could not be brought, for each reason.
    not_brought: Counter[str] = field(default_factory=Counter)
    # The first things that the user should look at, such as broken entries and unreadable files.
    problems: list[str] = field(default_factory=list)
    # True if part of the input could not be read at all.
    incomplete: bool = False

    def skip(self, reason: str, name: str = "") -> None:
        """Count a skipped entry. If it has a name, also list it among the problems."""
        self.skipped += 1
        if reason in self.reasons or len(self.reasons) < _MAX_REASONS:
            self.reasons[reason] += 1
        else:
            self.reasons[_("Other.")] += 1
        if name:
            self.add_problem(name, reason)

    def add_problem(self, name: str, problem: str) -> None:
        if len(self.problems) < _MAX_PROBLEMS:
            # In a right-to-left language, isolate marks keep the name from reordering the line.
            template = "\u2068{}\u2069: {}" if get_language_bidi() else "{}: {}"
            self.problems.append(template.format(one_line(name[:200]), one_line(problem)))

    def as_json(self) -> dict[str, Any]:
        """Return the form that `Job.result` stores, and that the API and `--json` publish."""
        return {
            **self._counts(),
            "reasons": dict(self.reasons),
            "not_brought": dict(+self.not_brought),
            "problems": self.problems,
            "incomplete": self.incomplete,
        }

    def _counts(self) -> dict[str, int]:
        return {
            "imported": self.imported,
            "updated": self.updated,
            "skipped": self.skipped,
            "messages": self.messages,
            "notes": self.notes,
            "projects": self.projects,
        }

    def as_text(self) -> str:
        counts = {name: f"{count:,}" for name, count in self._counts().items()}
        lines = [
            _("Imported: %(imported)s. Updated: %(updated)s. Skipped: %(skipped)s.") % counts,
            _("Messages added: %(messages)s. Notes added: %(notes)s.") % counts,
        ]
        if self.projects:
            lines.append(_("Projects added: %(projects)s.") % counts)
        for reason, count in self.reasons.most_common():
            lines.append(
                _("Skipped %(count)s: %(reason)s")
                % {"count": f"{count:,}", "reason": one_line(reason)}
            )
        for reason, count in (+self.not_brought).most_common():
            lines.append(
                _("Not brought (%(count)s): %(reason)s.")
                % {"count": f"{count:,}", "reason": one_line(reason)}
            )
        return "\n".join([*lines, *self.problems])
