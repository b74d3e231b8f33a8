"""What learning has still to read, and how it has gone for each user. `learning/` does the work."""

from datetime import timedelta
from uuid import UUID

from django.conf import settings
from django.db import models
from django.utils import timezone, translation
from django.utils.translation import gettext_lazy as _

from conversations.models.conversation import Conversation
from conversations.models.owned import OwnedQuerySet


class LearningTaskQuerySet(OwnedQuerySet["LearningTask"]):
    def due(self) -> "LearningTaskQuerySet":
        return self.filter(due_at__lte=timezone.now())

    def put_off_until_idle(self, conversation: Conversation) -> None:
        """Have a conversation read once its user stops typing. The caller has locked it."""
        due_at = timezone.now() + timedelta(seconds=settings.CHATSITE_LEARN_IDLE_SECONDS)
        if not self.filter(conversation=conversation).update(due_at=due_at, failures=0):
            self.create(conversation=conversation, owner_id=conversation.owner_id, due_at=due_at)

    def hurry(self, conversation_id: UUID) -> None:
        """Have a conversation read now, if it is only waiting to go idle."""
        now = timezone.now()
        self.filter(conversation_id=conversation_id, failures=0, due_at__gt=now).update(due_at=now)


class LearningTask(models.Model):
    """A conversation that has something to be learned from. The row goes once that is done."""

    conversation = models.OneToOneField(
        Conversation, models.CASCADE, primary_key=True, related_name="learning_task"
    )
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    # Null after learning has given up. The row then stays to show its error.
    due_at = models.DateTimeField(_("next try"), null=True, db_index=True)
    # The user asked for older and imported turns too, and not only for those that are queued.
    whole_history = models.BooleanField(default=False)
    # The user's language when the task was made, for `error`.
    language = models.CharField(max_length=10, default=translation.get_language)
    # Why the last try changed nothing, in the user's language, and how many in a row have failed.
    error = models.TextField(_("error"), blank=True)
    failures = models.PositiveSmallIntegerField(_("failures"), default=0)

    objects = LearningTaskQuerySet.as_manager()

    class Meta:
        verbose_name = _("learning task")
        verbose_name_plural = _("learning tasks")
        default_permissions = ()

    def __str__(self) -> str:
        return f"Learning from {self.pk}"


class LearningStatus(models.Model):
    """One user's learning as a whole."""

    owner = models.OneToOneField(
        settings.AUTH_USER_MODEL, models.CASCADE, primary_key=True, related_name="+"
    )
    # The end of the running pass's lease. A user has one pass at a time, across all workers, so
    # that each sees the notes that the one before it made.
    claimed_until = models.DateTimeField(null=True)
    last_run_at = models.DateTimeField(null=True)
    # How many conversations were queued when the user last asked to have their history read.
    history_total = models.PositiveIntegerField(default=0)
    # When the user last opened the Memory page, which marks what is new since.
    seen_at = models.DateTimeField(null=True)

    class Meta:
        default_permissions = ()

    def __str__(self) -> str:
        return f"Learning for user {self.pk}"

    @classmethod
    def of(cls, owner_id: int) -> "LearningStatus":
        """Return a user's status, or an unsaved default if they have none."""
        return cls.objects.filter(owner_id=owner_id).first() or cls(owner_id=owner_id)
