"""Words a shortfall that is known before its message is sent."""

from django.utils.translation import gettext as _

from conversations import shortfall_text
from conversations.shortfalls import Reason, Shortfall


def forecast(shortfall: Shortfall) -> str:
    """Return what `shortfall_text.describe` would say under the reply, but in the future tense."""
    match shortfall.reason:
        case Reason.PART_OF_FILE:
            sentence = _("The model will read only %(share)s of %(name)s.")
        case Reason.PART_OF_TABLE:
            sentence = _("The model will read only %(sent)s of the %(total)s rows of %(name)s.")
        case Reason.UNREAD_PAGES:
            sentence = _(
                "The model will read only %(sent)s of the %(total)s pages of %(name)s. "
                "The rest are pictures with no text."
            )
        case Reason.OMISSIONS:
            sentence = _("The model will read the text of %(name)s, without: %(omissions)s.")
        case Reason.UNREADABLE_FILE:
            sentence = _("The model will not read %(name)s, because it cannot be sent such a file.")
        case Reason.MISSING_FILE:
            sentence = _(
                "The model will not read %(name)s, because its contents are not stored here."
            )
        case Reason.TOO_MANY_FILES:
            sentence = _("The model will read only the newest %(sent)s of the %(total)s files.")
        case Reason.LONG_HISTORY:
            sentence = _(
                "The model will read the latest %(sent)s of %(total)s turns. "
                "The rest have not been summarised."
            )
        case Reason.SHORTENED_SUMMARY:
            sentence = _("The model will read only %(share)s of the summary of earlier turns.")
        case Reason.DROPPED_NOTES:
            sentence = _("Your memory notes will be left out, because there is no room for them.")
        case Reason.SHORTENED_RESULT:
            sentence = _("The model will read only %(share)s of what the tool %(name)s returned.")
        case _:
            return shortfall_text.describe(shortfall)
    return sentence % shortfall_text.values_of(shortfall)
