"""A project, which is a scope: conversations, instructions, files and notes.

Inside a project, the model sees that project and whatever has no project. Outside it, the model
does not see the project at all. `Conversation.objects.visible_from` and `notes.for_model` hold
that rule.
"""

import uuid

from django.conf import settings
from django.db import models
from django.urls import reverse
from django.utils import timezone
from django.utils.translation import gettext
from django.utils.translation import gettext_lazy as _

from conversations.exceptions import NotFound
from conversations.models.owned import OwnedQuerySet

MAX_NAME_LENGTH = 100
MAX_PROJECTS = 500
MAX_FILES = 100
# Claude's projects may have longer instructions than a conversation here may.
MAX_PROJECT_INSTRUCTIONS_LENGTH = 32_000


class ProjectQuerySet(OwnedQuerySet["Project"]):
    def get_owned(self, owner_id: int, project_id: uuid.UUID) -> "Project":
        """Return a user's project, or raise NotFound."""
        if project := self.owned_by(owner_id).filter(id=project_id).first():
            return project
        raise NotFound(gettext("There is no such project."))


class Project(models.Model):
    id = models.UUIDField(primary_key=True, default=uuid.uuid4, editable=False)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    name = models.CharField(max_length=MAX_NAME_LENGTH)
    instructions = models.TextField(blank=True)
    # No hosted model may answer, summarise, learn from or embed its conversations.
    local_only = models.BooleanField(default=False)
    # Identifies the source of an imported project, so that a second import recognises it.
    origin = models.CharField(max_length=80, blank=True)
    created_at = models.DateTimeField(default=timezone.now)

    objects = ProjectQuerySet.as_manager()

    class Meta:
        ordering = ["name", "created_at"]
        verbose_name = _("project")
        default_permissions = ()
        constraints = [
            models.UniqueConstraint(
                fields=["owner", "origin"],
                condition=~models.Q(origin=""),
                name="project_imported_once",
            )
        ]

    def __str__(self) -> str:
        return self.name

    def get_absolute_url(self) -> str:
        return reverse("project", args=[self.id])
