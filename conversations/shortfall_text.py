"""Words a shortfall for the user, in the language that is active."""

from collections.abc import Iterable

from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from conversations.shortfalls import Reason, Shortfall
from conversations.values import Omission

# A list of more page numbers than this ends in an ellipsis.
_MOST_PAGES_LISTED = 12


def describe(shortfall: Shortfall) -> str:
    """Return one or two sentences that say what the reply lacked."""
    sentence = _sentence(shortfall.reason, shortfall.total - shortfall.sent) % values_of(shortfall)
    return f"{sentence} {shortfall.cause}".strip()


def values_of(shortfall: Shortfall) -> dict[str, str]:
    """Return what a sentence about the shortfall may quote."""
    return {
        "name": shortfall.name,
        "sent": f"{shortfall.sent:,}",
        "total": f"{shortfall.total:,}",
        "left_out": f"{shortfall.total - shortfall.sent:,}",
        "share": _share(shortfall),
        "pages": _page_list(shortfall.pages),
        "omissions": list_omissions(shortfall.omissions),
    }


def _sentence(reason: Reason, left_out: int) -> str:
    match reason:
        case Reason.PART_OF_FILE:
            return _("Read %(share)s of %(name)s.")
        case Reason.PART_OF_TABLE:
            return _("Read %(sent)s of the %(total)s rows of %(name)s.")
        case Reason.UNREAD_PAGES:
            return ngettext(
                "Did not read %(left_out)s of the %(total)s pages of %(name)s, "
                "which is a picture with no text (page %(pages)s).",
                "Did not read %(left_out)s of the %(total)s pages of %(name)s, "
                "which are pictures with no text (pages %(pages)s).",
                left_out,
            )
        case Reason.OMISSIONS:
            return _("Read the text of %(name)s, without: %(omissions)s.")
        case Reason.UNREADABLE_FILE:
            return _("Did not read %(name)s, because this model cannot be sent such a file.")
        case Reason.MISSING_FILE:
            return _("Did not read %(name)s, because its contents are not stored here.")
        case Reason.PARTLY_SUMMARISED_FILE:
            return _("The summary of earlier turns covers only part of %(name)s.")
        case Reason.TOO_MANY_FILES:
            return _("Read only the newest %(sent)s of the %(total)s files.")
        case Reason.DROPPED_TURNS:
            return ngettext(
                "Left out %(left_out)s earlier turn, with no summary of it.",
                "Left out %(left_out)s earlier turns, with no summary of them.",
                left_out,
            )
        case Reason.LONG_HISTORY:
            return _(
                "Read the latest %(sent)s of %(total)s turns. The rest have not been summarised."
            )
        case Reason.SHORTENED_SUMMARY:
            return _("Read %(share)s of the summary of earlier turns.")
        case Reason.DROPPED_NOTES:
            return _("Left out your memory notes, because there was no room for them.")
        case Reason.SHORTENED_RESULT:
            return _("Read %(share)s of what the tool %(name)s returned.")
        case Reason.PART_OF_PAGE:
            return _("Read %(share)s of the page %(name)s.")
        case Reason.NO_TOOLS:
            return _(
                "This model cannot use tools, so it answers without them. It cannot search, "
                "save notes or use a tool server."
            )
        case Reason.CUT_BY_SERVER:
            return _(
                "The model's server cut this request: it read only %(sent)s of about %(total)s "
                "tokens, so the reply may miss part of the conversation or of your message. "
                "Later requests will be smaller."
            )


def list_omissions(omissions: Iterable[Omission]) -> str:
    names = {
        Omission.COMMENTS: _("comments"),
        Omission.HEADERS: _("page headers and footers"),
        Omission.HIDDEN_SHEETS: _("hidden sheets"),
        Omission.HIDDEN_CELLS: _("hidden or filtered rows and columns"),
        Omission.FORMULAS: _("formulas that were saved with no result"),
        Omission.PICTURES: _("pictures and charts"),
        Omission.EMBEDDED_FILES: _("embedded files"),
        Omission.DYNAMIC_FORM: _("a form that only Adobe's viewer shows"),
        Omission.UNCHECKED: _(
            "any comments, pictures, text boxes, hidden parts or marks of tracked changes"
        ),
    }
    return ", ".join(names[omission] for omission in omissions)


def _share(shortfall: Shortfall) -> str:
    """Return the share that was sent. It is rounded down, so that a part never reads as 100%."""
    percent = 100 * shortfall.sent // max(shortfall.total, 1)
    if shortfall.sent and not percent:
        return _("less than 1%")
    return f"{percent}%"


def _page_list(pages: tuple[int, ...]) -> str:
    listed = ", ".join(map(str, pages[:_MOST_PAGES_LISTED]))
    return f"{listed}…" if len(pages) > _MOST_PAGES_LISTED else listed
