"""Limits a query to one user: to the rows that they own, or that their groups may use."""

from typing import Self, TypeVar

from django.contrib.auth.models import User
from django.db import models

M = TypeVar("M", bound=models.Model)


class OwnedQuerySet(models.QuerySet[M]):
    """The QuerySet of any model that has an `owner`."""

    def owned_by(self, owner_id: int) -> Self:
        return self.filter(owner_id=owner_id)


def closed_to(model: type[M], user_id: int) -> models.QuerySet[M]:
    """Return the rows of a model with `groups` that are limited to groups without this user."""
    is_superuser = models.Exists(User.objects.filter(id=user_id, is_superuser=True))
    limited = model._default_manager.filter(~is_superuser, groups__isnull=False)
    return limited.exclude(groups__user=user_id)
