"""Chooses the forms in which a project's files go at the start of each of its requests.

The forms depend on the files and the budget alone, and never on the message or the history. The
start of the request therefore stays the same, and providers can cache it.
"""

from collections.abc import Sequence

from conversations.context.files import Delivery, SentFile, share_room

# The share of the budget that a project's files may take.
PROJECT_SHARE = 0.6
# The files that do not fit share this much of their room, so that the model knows what they are.
_SHARE_FOR_SAMPLES = 0.1
# Merely naming files may take this much of their room.
_SHARE_FOR_NAMES = 0.5


def within(files: Sequence[SentFile], room: int) -> tuple[SentFile, ...]:
    """Return the files in forms that fit the room. If it cannot name them all, only the newest."""
    if sum(file.full_tokens for file in files) <= room and not any(map(_is_part, files)):
        return tuple(files)
    named = list(files)
    while named and sum(file.smallest.tokens for file in named) > room * _SHARE_FOR_NAMES:
        del named[0]
    left = room - sum(file.smallest.tokens for file in named)
    forms = {}
    too_long = []
    for file in sorted(named, key=lambda file: file.as_text.full_tokens):
        form = file.as_text
        extra = form.tokens - file.smallest.tokens
        if extra <= left and not _is_part(form):
            forms[file.attached.id] = form
            left -= extra
        else:
            too_long.append(file)
    for form in share_room(too_long, min(left, int(room * _SHARE_FOR_SAMPLES))):
        forms[form.attached.id] = form
    return tuple(forms[file.attached.id] for file in named)


def _is_part(file: SentFile) -> bool:
    return file.delivery == Delivery.PART
