"""Each user's own settings."""

from django.conf import settings
from django.core.validators import MinValueValidator
from django.db import models
from django.utils.translation import gettext_lazy as _

from conversations.models.conversation import MAX_INSTRUCTIONS_LENGTH


class Preferences(models.Model):
    """What a user chooses in Settings, and the limits that an administrator sets for them."""

    owner = models.OneToOneField(
        settings.AUTH_USER_MODEL, models.CASCADE, primary_key=True, related_name="preferences"
    )
    instructions = models.TextField(
        _("Personal instructions"), max_length=MAX_INSTRUCTIONS_LENGTH, blank=True
    )
    # A blank language or time zone means the browser's.
    language = models.CharField(_("Language"), max_length=8, blank=True)
    time_zone = models.CharField(_("Time zone"), max_length=64, blank=True)
    recall_everywhere = models.BooleanField(_("Recall from my other conversations"), default=False)
    # Whether the user has said yes or no to `recall_everywhere`. Until then, the chat page asks.
    recall_answered = models.BooleanField(default=False)
    learn = models.BooleanField(_("Learn from my conversations"), default=False)
    # Whether the user has said yes or no to `learn`. Until then, the chat page asks.
    learn_answered = models.BooleanField(default=False)
    share_local = models.BooleanField(
        _("Let hosted models use my local conversations"), default=False
    )
    daily_token_limit = models.PositiveBigIntegerField(
        _("daily token limit"),
        null=True,
        blank=True,
        help_text=_("Leave empty to follow CHATSITE_DAILY_TOKENS, which is off by default."),
    )
    concurrent_turn_limit = models.PositiveIntegerField(
        _("replies at once"),
        null=True,
        blank=True,
        validators=[MinValueValidator(1)],
        help_text=_("Leave empty to follow CHATSITE_CONCURRENT_TURNS, which is off by default."),
    )
    storage_limit_mb = models.PositiveIntegerField(
        _("storage, in MB"),
        null=True,
        blank=True,
        help_text=_("Leave empty to follow CHATSITE_STORAGE_MB, which is off by default."),
    )

    class Meta:
        # The admin shows only the limits, on the user's page.
        verbose_name = verbose_name_plural = _("limits")

    def __str__(self) -> str:
        return str(self.owner)

    # Each of these three is the user's own limit, or else the site's. None means no limit.

    @property
    def tokens_allowed(self) -> int | None:
        own = self.daily_token_limit
        return settings.CHATSITE_DAILY_TOKENS if own is None else own

    @property
    def turns_allowed(self) -> int | None:
        own = self.concurrent_turn_limit
        return settings.CHATSITE_CONCURRENT_TURNS if own is None else own

    @property
    def megabytes_allowed(self) -> int | None:
        own = self.storage_limit_mb
        return settings.CHATSITE_STORAGE_MB if own is None else own

    def allows_local_text(self, *, model_is_local: bool) -> bool:
        """Whether Chatsite may bring local conversations, and notes from them, to such a model."""
        return model_is_local or self.share_local

    @classmethod
    def of(cls, owner_id: int) -> "Preferences":
        """Return a user's preferences, or an unsaved default if they have stored none."""
        try:
            return cls.objects.get(owner_id=owner_id)
        except cls.DoesNotExist:
            return cls(owner_id=owner_id)
