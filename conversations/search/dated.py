"""Lists the passages that were written in a stretch of time."""

import numpy as np

from conversations.models import Attachment, Passage
from conversations.search import backends, hits
from conversations.search.hits import Scope
from conversations.search.keys import Keys
from conversations.search.periods import Period


def slots_in_scope(scope: Scope) -> list[int]:
    """Return the slots of all messages written, and files attached, between the scope's dates."""
    files = (
        Attachment.objects.owned_by(scope.owner_id)
        .filter(hits.written_in_period(scope))
        .values("file_id")
    )
    owned = Passage.objects.owned_by(scope.owner_id).values_list("slot", flat=True)
    return [*owned.filter(hits.written_in_period(scope)), *owned.filter(shelf__file__in=files)]


def keys_in_period(scope: Scope, period: Period) -> Keys:
    """Return the keys of the messages written in the period that a query names.

    This is quicker than `slots_in_scope`, and not exhaustive: it reads only the conversations that
    were active then, and returns as many keys as one term can have.
    """
    active = scope.owned_shelves().filter(
        conversation__updated_at__gte=period.start, conversation__created_at__lt=period.end
    )
    passages = Passage.objects.filter(
        shelf__in=active, message__created_at__gte=period.start, message__created_at__lt=period.end
    )
    newest = passages.order_by("-slot").values_list("key", flat=True)[: backends.MAX_POSTINGS]
    return np.array(list(newest), np.int64)
