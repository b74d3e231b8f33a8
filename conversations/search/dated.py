"""Lists the passages that were written in a stretch of time."""

from datetime import datetime

import numpy as np
from django.db.models import Exists, OuterRef

from conversations.models import Attachment, Passage
from conversations.search import backends, hits, keys
from conversations.search.hits import Scope
from conversations.search.keys import Keys


def slots_in_scope(scope: Scope) -> list[int]:
    """Return the slots of all messages written, and files attached, between the scope's dates."""
    files = (
        Attachment.objects.owned_by(scope.owner_id)
        .filter(hits.written_in_period(scope))
        .values("file_id")
    )
    owned = Passage.objects.owned_by(scope.owner_id).values_list("slot", flat=True)
    return [*owned.filter(hits.written_in_period(scope)), *owned.filter(shelf__file__in=files)]


def keys_between(scope: Scope, start: datetime, end: datetime) -> Keys:
    """Return the keys of the messages written in a period, such as the one that a query names.

    This is quicker than `slots_in_scope`, and not exhaustive: it leaves files out, and returns only
    as many keys as one term can have.
    """
    # The first message tells when a conversation began. A fork itself is younger than its messages.
    first_slot = OuterRef("id") * keys.slot_of(1, 0) + keys.FIRST_PLACE
    began_later = Passage.objects.filter(slot=first_slot, message__created_at__gte=end)
    active = scope.owned_shelves().filter(~Exists(began_later), conversation__updated_at__gte=start)
    passages = Passage.objects.filter(
        shelf__in=active, message__created_at__gte=start, message__created_at__lt=end
    )
    newest = passages.order_by("-slot").values_list("key", flat=True)[: backends.MAX_POSTINGS]
    return np.array(list(newest), np.int64)
