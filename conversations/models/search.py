"""The search index. All of it can be rebuilt from the messages and files."""

from typing import Self

from django.conf import settings
from django.db import models
from django.db.models import F, Q, Subquery

from conversations.models.conversation import Conversation
from conversations.models.file import File
from conversations.models.message import Message
from conversations.models.owned import OwnedQuerySet
from conversations.models.turn import MAX_MODEL_KEY_LENGTH

LONGEST_VOCABULARY_WORD = 30


class Shelf(models.Model):
    """The group of passages that one conversation or one file has in the search index.

    The shelf's integer id is packed into each passage's key (see `search/keys.py`), so ranking can
    tell where a passage belongs without reading a table.
    """

    conversation = models.OneToOneField(
        Conversation, models.CASCADE, null=True, related_name="shelf"
    )
    file = models.OneToOneField(File, models.CASCADE, null=True, related_name="shelf")
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    # These count everything ever indexed on the shelf, even if it was deleted later. Ranking needs
    # only rough totals.
    passage_count = models.PositiveIntegerField(default=0)
    word_count = models.PositiveBigIntegerField(default=0)

    objects = OwnedQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(
                fields=["owner", "id", "passage_count", "word_count"], name="shelves_of_owner"
            )
        ]

    def __str__(self) -> str:
        return f"Shelf {self.pk}"


class PassageQuerySet(models.QuerySet["Passage"]):
    def owned_by(self, owner_id: int) -> Self:
        return self.filter(shelf__owner_id=owner_id)

    def waiting_for_embedding(self, owner_id: int) -> Self:
        # Adding zero makes the planner start from the waiting passages, and not from the user's.
        with_owner = self.alias(owner_id=F("shelf__owner_id") + 0)
        return with_owner.filter(embedded=False, owner_id=owner_id)

    def compacted(self, conversation: Conversation, through_id: int) -> Self:
        """Keep the passages that are in context and covered by a summary up to `through_id`."""
        # Adding zero keeps the planner from reading all of a long conversation's passages, when
        # the caller wants only the few that it has ranked.
        shelf = Shelf.objects.filter(conversation=conversation).values("id")
        on_shelf = self.alias(shelf_number=F("shelf_id") + 0).filter(shelf_number=Subquery(shelf))
        return on_shelf.filter(_is_in_context_through(through_id))

    def visible_to_agent(self, asking: Conversation, through_id: int | None) -> Self:
        """Keep the passages that the agent may find while it answers in the conversation `asking`.

        In that conversation it finds only the turns up to `through_id`, where the summary ends,
        since it has been sent the rest. Every file's passages are kept, so the caller must check
        the file's attachments.
        """
        is_title = Q(message=None)
        elsewhere = ~Q(shelf__conversation=asking) & Q(shelf__conversation__private=False)
        visible = Q(shelf__file__isnull=False)
        visible |= elsewhere & (is_title | Q(message__turn__excluded=False))
        if through_id is not None:
            visible |= Q(shelf__conversation=asking) & _is_in_context_through(through_id)
        return self.filter(visible)


def _is_in_context_through(through_id: int) -> Q:
    return Q(
        message__turn_id__lte=through_id,
        message__turn__on_branch=True,
        message__turn__excluded=False,
    )


class Passage(models.Model):
    """The unit that search ranks: a stretch of a message or of a file, or a title."""

    # The passage's shelf and its place on that shelf, packed into one number. `key` adds its length
    # and flags. See `search/keys.py`.
    slot = models.BigIntegerField(primary_key=True)
    key = models.BigIntegerField()
    shelf = models.ForeignKey(Shelf, models.CASCADE, related_name="passages")
    message = models.ForeignKey(Message, models.CASCADE, null=True, related_name="passages")
    # Where the passage lies in the text of its message or file, in characters.
    start = models.PositiveIntegerField(default=0)
    end = models.PositiveIntegerField(default=0)
    # Only a file's passages store their text, because a file's text is not in the database.
    text = models.TextField(blank=True)
    # The passage's words, in the form that the database's full-text index covers.
    terms = models.TextField()
    embedded = models.BooleanField(default=False)

    objects = PassageQuerySet.as_manager()

    class Meta:
        indexes = [
            models.Index(fields=["slot"], condition=models.Q(embedded=False), name="to_be_embedded")
        ]

    def __str__(self) -> str:
        return f"Passage {self.pk}"


class Embedding(models.Model):
    """A passage's vector from an embedding model, for searching by meaning."""

    # On PostgreSQL, a migration also makes the database itself cascade. Altering this undoes that.
    passage = models.OneToOneField(Passage, models.CASCADE)
    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    model = models.CharField(max_length=MAX_MODEL_KEY_LENGTH)
    # A unit vector, stored as little-endian 16-bit floats.
    vector = models.BinaryField()

    objects = OwnedQuerySet.as_manager()

    class Meta:
        indexes = [models.Index(fields=["owner", "model", "id"], name="embeddings_of_owner")]

    def __str__(self) -> str:
        return f"Embedding {self.pk}"


class VocabularyWord(models.Model):
    """A word that a user's passages hold, with its vector from the built-in multilingual model."""

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    # The word after `words.fold`, and its consonants from `sounds.sound_of`.
    spelt = models.CharField(max_length=LONGEST_VOCABULARY_WORD)
    sound = models.CharField(max_length=2 * LONGEST_VOCABULARY_WORD)
    # The id of the `Embedding` of one passage that holds the word. When that is gone, the clean-up
    # looks for another. It is not a foreign key, so that deleting passages costs no more.
    source_id = models.BigIntegerField(db_index=True)
    vector = models.BinaryField()

    objects = OwnedQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["owner", "spelt"], name="word_of_owner")]
        indexes = [models.Index(fields=["owner", "sound"], name="words_by_sound")]

    def __str__(self) -> str:
        return f"Word {self.pk}"
