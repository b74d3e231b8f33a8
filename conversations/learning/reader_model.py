"""Says whether a conversation may be learned from, and which model may read it."""

from dataclasses import dataclass
from datetime import UTC, tzinfo
from uuid import UUID

from django.utils.translation import gettext as _

from conversations import i18n
from conversations.exceptions import Invalid, NotFound
from conversations.models import Conversation, Message, Preferences
from conversations.providers.catalog import Catalog
from conversations.providers.spec import ModelSpec


class NotWanted(Invalid):
    """The user has not asked for learning here, so its absence is nothing to report."""


class NoModel(Invalid):
    """The user wants learning, but no model may read this conversation."""


@dataclass(frozen=True)
class Reading:
    """A conversation that may be learned from, and the terms on which it is."""

    conversation: Conversation
    spec: ModelSpec
    # Whether the conversation is local, so that its notes are too.
    is_local: bool
    # Whether the model may be shown notes that were learned from local conversations.
    with_local_notes: bool
    zone: tzinfo

    @property
    def owner_id(self) -> int:
        return self.conversation.owner_id


def require_learning_on(preferences: Preferences) -> None:
    if not preferences.learn:
        raise NotWanted(_("Learning is off. Turn it on in Settings first."))


def require_wanted(conversation: Conversation, preferences: Preferences) -> None:
    require_learning_on(preferences)
    if not conversation.memory_enabled:
        raise NotWanted(_("Memory is off in this conversation."))


def reading_of(conversation_id: UUID, catalog: Catalog | None = None) -> Reading:
    """Return the conversation with the model that may read it.

    Queries the database, so call it in a thread. Raises NotFound, NotWanted or NoModel.
    """
    conversations = Conversation.objects.filter(id=conversation_id)
    conversation = conversations.first()
    if conversation is None:
        raise NotFound(_("There is no such conversation."))
    preferences = Preferences.of(conversation.owner_id)
    require_wanted(conversation, preferences)
    catalog = (catalog or Catalog.load(conversation.owner_id)).within(conversation.project_id)
    is_local = not conversations.not_local(catalog.hosted_prefixes).exists()
    spec = _choose(conversation, catalog, needs_local=is_local and not preferences.share_local)
    return Reading(
        conversation,
        spec,
        is_local,
        with_local_notes=preferences.allows_local_text(model_is_local=spec.is_local),
        zone=i18n.zone_named(preferences.time_zone) or UTC,
    )


def _choose(conversation: Conversation, catalog: Catalog, *, needs_local: bool) -> ModelSpec:
    """Return the summary model, or the conversation's own if only that one is local."""
    specs = [spec for spec in (catalog.summary_model, catalog.get(conversation.model)) if spec]
    if not specs:
        raise NoModel(_("The conversation's model is not available. Pick another one."))
    allowed = [spec for spec in specs if spec.is_local or not needs_local]
    if not allowed:
        # A conversation counts as local until a hosted model has replied in it.
        if not Message.objects.filter(turn__conversation=conversation, position=1).exists():
            raise NotWanted(_("The conversation has no reply yet."))
        raise NoModel(
            _("This conversation is local, and only a hosted model is available to read it.")
        )
    if allowed[0].is_builtin:
        raise NoModel(_("The built-in model is too small to learn from conversations reliably."))
    return allowed[0]
