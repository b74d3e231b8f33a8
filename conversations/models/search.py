"""The search index. All of it can be rebuilt from the messages and files."""

from django.conf import settings
from django.db import models

from conversations.models.conversation import MAX_MODEL_KEY_LENGTH, Conversation, Message
from conversations.models.file import File


class Shelf(models.Model):
    """A conversation's or a file's place in the index. Its id is in each of its passages' keys."""

    conversation = models.OneToOneField(
        Conversation, models.CASCADE, null=True, related_name="shelf"
    )
    file = models.OneToOneField(File, models.CASCADE, null=True, related_name="shelf")
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    # Of all that was ever put here. Ranking needs them only roughly.
    passage_count = models.PositiveIntegerField(default=0)
    word_count = models.PositiveBigIntegerField(default=0)

    class Meta:
        indexes = [
            models.Index(
                fields=["owner", "id", "passage_count", "word_count"], name="shelves_of_owner"
            )
        ]

    def __str__(self) -> str:
        return f"Shelf {self.pk}"


class Passage(models.Model):
    """A stretch of a message or of a file, or a title. The database keeps its terms indexed."""

    slot = models.BigIntegerField(primary_key=True)
    key = models.BigIntegerField()
    shelf = models.ForeignKey(Shelf, models.CASCADE, related_name="passages")
    message = models.ForeignKey(Message, models.CASCADE, null=True, related_name="passages")
    start = models.PositiveIntegerField(default=0)
    end = models.PositiveIntegerField(default=0)
    # Of a file only, whose text is not in the database.
    text = models.TextField(blank=True)
    terms = models.TextField()
    embedded = models.BooleanField(default=False)

    class Meta:
        indexes = [
            models.Index(fields=["slot"], condition=models.Q(embedded=False), name="to_be_embedded")
        ]

    def __str__(self) -> str:
        return f"Passage {self.pk}"


class Embedding(models.Model):
    passage = models.OneToOneField(Passage, models.CASCADE)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    model = models.CharField(max_length=MAX_MODEL_KEY_LENGTH)
    # Of length 1, as little-endian 16-bit floats.
    vector = models.BinaryField()

    def __str__(self) -> str:
        return f"Embedding {self.pk}"
