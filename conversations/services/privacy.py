"""Tells a user whether administrators can read their conversations."""

from django.conf import settings
from django.contrib.auth.models import User
from django.db.models import Q
from django.utils.translation import gettext as _


def others_can_read(owner_id: int) -> bool:
    """Return whether anyone else may open this user's conversations in the admin."""
    may_read = (
        Q(is_superuser=True)
        | Q(user_permissions__codename="read_transcripts")
        | Q(groups__permissions__codename="read_transcripts")
    )
    readers = User.objects.filter(may_read, is_active=True, is_staff=True)
    return readers.exclude(id=owner_id).exists()


def statement(owner_id: int) -> str:
    if not others_can_read(owner_id):
        return _("Nobody else can read your conversations in this site's admin.")
    if settings.CHATSITE_HIDE_PRIVATE_FROM_ADMIN:
        return _("This site's administrators can read your conversations, but not private ones.")
    return _("This site's administrators can read your conversations, even private ones.")
