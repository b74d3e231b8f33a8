"""The site's switch for search by meaning, and how far its model has got."""

from django.db import models
from django.utils import timezone
from django.utils.translation import gettext_lazy as _

from conversations.models.turn import MAX_MODEL_KEY_LENGTH


class SearchByMeaning(models.Model):
    """The switch and its model's progress, in one row at most, which every worker reads."""

    id = models.PositiveSmallIntegerField(primary_key=True, default=1)
    # CHATSITE_EMBEDDING_MODEL wins over this switch.
    enabled = models.BooleanField(default=False)
    # The built-in model's progress, which means nothing once that model is installed.
    downloaded_bytes = models.PositiveBigIntegerField(default=0)
    # The latest failure, until the model works again. `problem` is a `Problem` of the built-in
    # model, or the `Cause` of a failure to embed passages. `detail` never holds a user's text.
    failed_model = models.CharField(max_length=MAX_MODEL_KEY_LENGTH, blank=True)
    failed_at = models.DateTimeField(null=True)
    problem = models.CharField(max_length=32, blank=True)
    detail = models.TextField(blank=True)

    class Meta:
        verbose_name = verbose_name_plural = _("search by meaning")
        default_permissions = ["change"]

    def __str__(self) -> str:
        return str(self._meta.verbose_name)

    @classmethod
    def load(cls) -> "SearchByMeaning":
        """Return the row, or an unsaved default if nothing has been stored."""
        return cls.objects.first() or cls()

    @classmethod
    def store(cls, **fields: object) -> None:
        """Write these fields alone, since another process may be writing the others."""
        cls.objects.update_or_create(id=1, defaults=fields)

    @classmethod
    def record_failure(cls, model: str, problem: str, detail: str = "") -> None:
        cls.store(failed_model=model, failed_at=timezone.now(), problem=problem, detail=detail)

    @classmethod
    def clear_failure(cls) -> None:
        # Reading first spares SQLite's write lock in the usual case.
        if cls.load().failed_model:
            cls.store(failed_model="", failed_at=None, problem="", detail="")
