"""Text that a user can put into the message box by typing a slash and its name."""

from django.conf import settings
from django.db import models
from django.utils.translation import gettext_lazy as _

from conversations.models.owned import OwnedQuerySet

MAX_PROMPTS = 200
MAX_PROMPT_NAME_LENGTH = 60
MAX_PROMPT_LENGTH = 20_000


class SavedPrompt(models.Model):
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    name = models.CharField(_("Name"), max_length=MAX_PROMPT_NAME_LENGTH)
    text = models.TextField(_("Text"), max_length=MAX_PROMPT_LENGTH)

    objects = OwnedQuerySet.as_manager()

    class Meta:
        ordering = ["name"]
        default_permissions = ()
        constraints = [models.UniqueConstraint(fields=["owner", "name"], name="prompt_named_once")]

    def __str__(self) -> str:
        return self.name
