"""What the admin's first page says of the site: its health, its connections and failed jobs."""

import shutil
from dataclasses import dataclass
from datetime import timedelta
from typing import Any

from asgiref.sync import async_to_sync
from django.conf import settings
from django.db import connection
from django.db.models import Count, Q
from django.template.defaultfilters import filesizeformat
from django.utils import timezone
from django.utils.translation import gettext as _

from conversations.models import Job, LearningTask, SearchByMeaning, Status, Turn
from conversations.providers.catalog import Catalog
from conversations.runtime import relay

_LOW_DISK_BYTES = 2**30
_MOST_JOBS_LISTED = 5
# Turns have no index by date, so only this many of the newest are looked at.
_MOST_TURNS_COUNTED = 5_000


@dataclass(frozen=True)
class Check:
    text: str
    is_fine: bool


@dataclass
class Connection:
    prefix: str
    is_local: bool
    model_count: int = 0
    # Its replies in the last day, and how many of them failed.
    replies: int = 0
    failures: int = 0


@dataclass
class Health:
    checks: list[Check]
    # These are None if the administrator may not see them.
    connections: list[Connection] | None = None
    failed_jobs: list[Job] | None = None


def report(user: Any) -> Health:
    """Return what this administrator may see. No model is called."""
    catalog = Catalog.load()
    health = Health(_checks(catalog))
    if user.has_perm("conversations.view_provider") or user.has_perm(
        "conversations.change_provider"
    ):
        health.connections = _connections(catalog)
    if user.has_perm("conversations.view_job") or user.has_perm(
        "conversations.change_conversation"
    ):
        last_week = timezone.now() - timedelta(days=7)
        failed = Job.objects.filter(state=Job.State.FAILED, created_at__gt=last_week)
        health.failed_jobs = list(
            failed.select_related("owner").order_by("-id")[:_MOST_JOBS_LISTED]
        )
    return health


def _checks(catalog: Catalog) -> list[Check]:
    free = shutil.disk_usage(settings.DATA_DIR).free
    checks = [
        Check(_("The database (%(name)s) answers.") % {"name": connection.display_name}, True),
        Check(
            _("The data folder's disk has %(size)s free.") % {"size": filesizeformat(free)},
            free > _LOW_DISK_BYTES,
        ),
    ]
    if relay.is_enabled():
        is_up = async_to_sync(relay.is_up)()
        checks.append(Check(_("Redis answers.") if is_up else _("Redis does not answer."), is_up))
    if catalog.get("") is None:
        checks.append(Check(_("The site has no default model."), False))
    if SearchByMeaning.load().failed_model:
        checks.append(Check(_("Search by meaning has failed, so search uses words alone."), False))
    if count := LearningTask.objects.exclude(error="").count():
        text = _("Conversations that learning failed to read: %(count)d.")
        checks.append(Check(text % {"count": count}, False))
    return checks


def _connections(catalog: Catalog) -> list[Connection]:
    by_prefix: dict[str, Connection] = {}
    for key, spec in catalog.listed.items():
        prefix = key.partition(":")[0]
        by_prefix.setdefault(prefix, Connection(prefix, spec.is_local)).model_count += 1
    newest_id = Turn.objects.order_by("-id").values_list("id", flat=True).first() or 0
    recent = Turn.objects.filter(
        id__gt=newest_id - _MOST_TURNS_COUNTED, created_at__gt=timezone.now() - timedelta(days=1)
    )
    counts = recent.values_list("model").order_by()
    for key, replies, failures in counts.annotate(
        Count("id"), failures=Count("id", filter=Q(status=Status.FAILED))
    ):
        if listed := by_prefix.get(key.partition(":")[0]):
            listed.replies += replies
            listed.failures += failures
    return list(by_prefix.values())
