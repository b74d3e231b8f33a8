"""Switches search by meaning on and off for the whole site, and says how it is doing.

Everything here queries the database.
"""

from dataclasses import dataclass
from enum import StrEnum

from django.conf import settings
from django.utils.translation import gettext as _

from conversations.exceptions import Invalid, Unavailable
from conversations.models import Passage, SearchByMeaning
from conversations.models.search import PassageQuerySet
from conversations.providers import embeddings
from conversations.providers.encoder import files
from conversations.providers.encoder.processes import EncoderError, Problem
from conversations.providers.spec import ModelSpec

# A turn's few passages wait for about a second, which is not worth telling anyone who searches.
_PASSAGES_WORTH_A_NOTICE = 30


class State(StrEnum):
    OFF = "off"
    DOWNLOADING = "downloading"
    PREPARING = "preparing"
    EMBEDDING = "embedding"
    READY = "ready"
    FAILED = "failed"
    UNSUPPORTED = "unsupported"


@dataclass(frozen=True)
class Status:
    state: State
    # The progress: in bytes while downloading, and in passages while embedding and when ready.
    done: int = 0
    total: int = 0
    # Why it failed. This may name the server's folders, so only administrators are shown it.
    cause: str = ""
    can_retry: bool = False

    @property
    def percent(self) -> int:
        return 100 * self.done // self.total if self.total else 0


@dataclass(frozen=True)
class Offer:
    """What the set-up page and the settings need to know in order to offer the built-in model."""

    # The value of CHATSITE_EMBEDDING_MODEL, which wins over the switch.
    fixed_model: str
    can_run_here: bool
    # This is 0 if the model is on this computer already.
    download_megabytes: int

    @property
    def can_switch_on(self) -> bool:
        return self.can_run_here and not self.fixed_model


def offer() -> Offer:
    return Offer(
        fixed_model=settings.CHATSITE_EMBEDDING_MODEL,
        can_run_here=embeddings.can_run_here(embeddings.BUILTIN_ENCODER),
        download_megabytes=0 if files.is_installed() else round(files.DOWNLOAD_SIZE / 1e6),
    )


def switch(*, on: bool) -> None:
    """Store the switch. Every server process acts on it within a few seconds."""
    if settings.CHATSITE_EMBEDDING_MODEL:
        raise Invalid(_("CHATSITE_EMBEDDING_MODEL is set, so this switch has no effect."))
    if on and not offer().can_run_here:
        raise Invalid(_("The model for search by meaning cannot run on this kind of computer."))
    if on != SearchByMeaning.load().enabled:
        SearchByMeaning.store(enabled=on, downloaded_bytes=0)
        SearchByMeaning.clear_failure()


def retry() -> None:
    """Have the server install the built-in model again, if it has failed."""
    if SearchByMeaning.load().problem == Problem.LOAD and files.is_installed():
        try:
            files.remove()
        except OSError as error:
            text = _("The model could not be deleted, in order to download it again. (%(error)s)")
            raise Unavailable(text % {"error": error}) from error
    SearchByMeaning.store(downloaded_bytes=0)
    SearchByMeaning.clear_failure()


def site_status() -> Status:
    """Return the status, counting every user's passages."""
    return _model_status() or _passage_status(Passage.objects.all())


def status_for(owner_id: int) -> Status:
    """Return the status, counting this user's passages."""
    return _model_status() or _passage_status(Passage.objects.owned_by(owner_id))


def state_for(owner_id: int) -> State:
    """Return the state to mention beside a user's results. It counts nothing, so it is quick."""
    if status := _model_status():
        return status.state
    waiting = Passage.objects.waiting_for_embedding(owner_id)
    return State.EMBEDDING if waiting[_PASSAGES_WORTH_A_NOTICE:].exists() else State.READY


def _model_status() -> Status | None:
    """Return the status of a model that cannot answer, or None if it can."""
    spec = embeddings.chosen_model()
    if spec is None:
        return Status(State.OFF)
    if not embeddings.can_run_here(spec):
        return Status(State.UNSUPPORTED)
    stored = SearchByMeaning.load()
    if stored.failed_model == spec.key:
        return _failure(spec, stored)
    if not embeddings.knows_words(spec) or files.is_installed():
        return None
    if stored.downloaded_bytes < files.DOWNLOAD_SIZE:
        return Status(State.DOWNLOADING, stored.downloaded_bytes, files.DOWNLOAD_SIZE)
    return Status(State.PREPARING)


def _failure(spec: ModelSpec, stored: SearchByMeaning) -> Status:
    if stored.problem in list(Problem):
        error = EncoderError(Problem(stored.problem), stored.detail)
        return Status(State.FAILED, cause=str(error), can_retry=True)
    cause = _("%(model)s could not embed passages (%(cause)s). Chatsite keeps trying.")
    return Status(State.FAILED, cause=cause % {"model": spec.key, "cause": stored.problem})


def _passage_status(passages: PassageQuerySet) -> Status:
    waiting = passages.filter(embedded=False).count()
    total = max(passages.count(), waiting)
    return Status(State.EMBEDDING if waiting else State.READY, total - waiting, total)
