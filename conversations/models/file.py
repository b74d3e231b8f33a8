"""Attached files. The database describes them, and their bytes are in the data folder."""

from typing import Self

from django.conf import settings
from django.db import models
from django.utils import timezone

from conversations.models.message import Message
from conversations.models.owned import OwnedQuerySet
from conversations.values import Attached, FileKind, Omission

MAX_FILE_NAME_LENGTH = 200


class File(models.Model):
    """The contents of an upload, stored once per user however often it is attached."""

    owner = models.ForeignKey(
        settings.AUTH_USER_MODEL, models.CASCADE, related_name="+", db_index=False
    )
    # The SHA-256 of the file's bytes, which is also its name on disk.
    digest = models.CharField(max_length=64)
    size = models.PositiveIntegerField()
    kind = models.CharField(max_length=8, choices=[(kind.value, kind.value) for kind in FileKind])
    # The media type of what a model is sent. For an image, that is a copy in a size that every
    # provider accepts. For text, it says what the text was read from: see `files/info.py`.
    media_type = models.CharField(max_length=40)
    # Estimated tokens of the extracted text, and of the file itself when it is sent as it is.
    text_tokens = models.PositiveIntegerField(default=0)
    native_tokens = models.PositiveIntegerField(default=0)
    pages = models.PositiveIntegerField(default=0)
    # The numbers of a PDF's pages that are pictures, such as scans, and so are not in its text.
    # For a PDF that an earlier release stored, this is null at first, and then an estimate until
    # `pages_checked` is set. See `files/older_pdfs.py`.
    unread_pages = models.JSONField(null=True)
    pages_checked = models.BooleanField(default=False)
    # The code page that a text file was read as, such as "Windows-1255". Blank for Unicode.
    encoding = models.CharField(max_length=20, blank=True)
    # The `Omission` values of what the extracted text lacks. Null if an earlier release read the
    # file. Such a PDF or RTF file is read again when it is next uploaded.
    omissions = models.JSONField(null=True)

    objects = OwnedQuerySet.as_manager()

    class Meta:
        constraints = [models.UniqueConstraint(fields=["owner", "digest"], name="stored_once")]

    def __str__(self) -> str:
        return self.digest


class AttachmentQuerySet(OwnedQuerySet["Attachment"]):
    def unsent(self) -> Self:
        return self.filter(message=None, project=None)

    def in_context(self) -> Self:
        return self.filter(message__turn__on_branch=True, message__turn__excluded=False)

    def visible_to_agent(self) -> Self:
        return self.filter(
            message__turn__conversation__private=False, message__turn__excluded=False
        )


class Attachment(models.Model):
    """A use of a file under a name. Once sent or added, it is on a message or in a project."""

    owner = models.ForeignKey(settings.AUTH_USER_MODEL, models.CASCADE, related_name="+")
    message = models.ForeignKey(Message, models.CASCADE, null=True, related_name="attachments")
    project = models.ForeignKey("Project", models.CASCADE, null=True, related_name="attachments")
    # Null if an imported export named the file but did not contain it.
    file = models.ForeignKey(File, models.CASCADE, null=True, related_name="attachments")
    name = models.CharField(max_length=MAX_FILE_NAME_LENGTH)
    # Whether a model made the file, in an imported reply to `message`. It is kept on the user's
    # message because providers take files only there.
    generated = models.BooleanField(default=False, db_default=False)
    created_at = models.DateTimeField(default=timezone.now)

    objects = AttachmentQuerySet.as_manager()

    class Meta:
        ordering = ["id"]

    def __str__(self) -> str:
        return self.name

    def as_value(self) -> Attached:
        file = self.file
        if file is None:
            return Attached(self.id, self.name, generated=self.generated)
        return Attached(
            self.id,
            self.name,
            FileKind(file.kind),
            file.digest,
            file.size,
            file.media_type,
            file.text_tokens,
            file.native_tokens,
            file.pages,
            file.encoding,
            tuple(file.unread_pages or ()),
            tuple(map(Omission, file.omissions or ())),
            self.generated,
        )
