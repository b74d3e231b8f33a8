"""How much one user stores, and the optional limit on that.

What counts is the size of their files as uploaded, and a byte for each character of their messages.
The functions here query the database, so async code must call them in a thread.
"""

import math
from contextlib import suppress

from django.core.cache import cache
from django.db.models import Sum
from django.db.models.functions import Length
from django.utils.translation import gettext as _

from conversations.exceptions import StorageFull
from conversations.models import File, Job, Message, Preferences

MEGABYTE = 2**20
# Adding up a long history is too slow to do for every message, so a total is trusted this long.
_SECONDS_REMEMBERED = 60


def bytes_used(owner_id: int) -> int:
    files = File.objects.owned_by(owner_id).aggregate(total=Sum("size"))
    text = Message.objects.owned_by(owner_id).aggregate(
        total=Sum(Length("content") + Length("tool_args"))
    )
    # An export lies on the disk until its import ends. Once that runs, what it stores is counted.
    not_begun = [Job.State.UPLOADING, Job.State.QUEUED]
    imports = Job.objects.owned_by(owner_id).filter(kind=Job.Kind.IMPORT, state__in=not_begun)
    exports = imports.aggregate(total=Sum("total"))
    return sum(counted["total"] or 0 for counted in (files, text, exports))


def require_room(preferences: Preferences, size: int) -> None:
    """Raise StorageFull unless the user has room for `size` more bytes, and count them as used."""
    megabytes = preferences.megabytes_allowed
    if megabytes is None:
        return
    if megabytes == 0:
        raise StorageFull(_("Your storage limit is 0 MB. Ask an administrator to raise it."))
    limit = megabytes * MEGABYTE
    key = f"bytes-used-{preferences.owner_id}"
    used = cache.get(key)
    # A refusal never rests on a remembered total, since the user may just have deleted something.
    if used is None or used + size > limit:
        used = bytes_used(preferences.owner_id)
        cache.set(key, used, _SECONDS_REMEMBERED)
    if used + size > limit:
        text = _(
            "There is no room for this. It takes up to %(size)s MB, and you store %(used)s of "
            "your %(limit)s MB. Delete some conversations or files, or ask an administrator for "
            "more."
        )
        figures = {
            "size": f"{math.ceil(size * 10 / MEGABYTE) / 10:,.1f}",
            "used": f"{used / MEGABYTE:,.1f}",
            "limit": f"{megabytes:,}",
        }
        raise StorageFull(text % figures)
    # The total may have been forgotten in the last instant. The next call then adds it up anew.
    with suppress(ValueError):
        cache.incr(key, size)
