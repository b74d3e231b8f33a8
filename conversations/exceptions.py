"""The errors whose text is written for the user, and the HTTP statuses that go with them."""

from django.utils.translation import gettext as _


class UserFacingError(Exception):
    """An expected error whose text is shown to the user. It is no bug, so needs no traceback."""


class ServiceError(UserFacingError):
    """A service could not do what was asked. Every entry point shows the text.

    The HTTP API also answers with `status`.
    """

    status = 400


class Forbidden(ServiceError):
    status = 403


class NotFound(ServiceError):
    status = 404


class Busy(ServiceError):
    """The request conflicts with the current state, such as a reply that is still running."""

    status = 409


class TooLarge(ServiceError):
    status = 413


class StorageFull(ServiceError):
    """The user has reached their limit on storage. Unlike TooLarge, this ends an import."""

    status = 413


class Invalid(ServiceError):
    status = 422


class OverLimit(ServiceError):
    """The user has reached their limit on tokens in a day, or on replies at once."""

    status = 429


class UpstreamFailed(ServiceError):
    """A model or its provider failed."""

    status = 502


class Unavailable(ServiceError):
    status = 503


class ReplyInProgress(Busy):
    def __init__(self) -> None:
        super().__init__(_("A reply is still being written here. Wait for it, or stop it."))
