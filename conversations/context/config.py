"""The settings that a request is loaded and built with."""

from dataclasses import dataclass
from datetime import UTC, date, datetime, tzinfo

from conversations.models import Conversation
from conversations.providers import abilities
from conversations.providers.catalog import Catalog
from conversations.providers.limits import limits_of
from conversations.providers.spec import ModelSpec
from conversations.runtime.threads import in_thread
from conversations.search.vectors import QueryEmbedding
from conversations.values import Attached, Limits, VariantScope


@dataclass(frozen=True)
class RequestConfig:
    """A conversation, with the model that it uses and that model's limits."""

    conversation: Conversation
    catalog: Catalog
    spec: ModelSpec
    limits: Limits
    # The files attached to the new message.
    attachments: tuple[Attached, ...] = ()
    # Set if the request is for one variant of a comparison.
    variant_scope: VariantScope | None = None
    # A first turn has no history, so the queries for it are skipped.
    is_first_turn: bool = False
    # Whether `limits` has a budget that the user gave to this turn alone.
    has_own_budget: bool = False
    # When the new message was written, in the user's time zone. None if there is no message.
    now: datetime | None = None
    # The new message's embedding, with which passages are also found by meaning.
    meaning: QueryEmbedding | None = None
    # Whether the embedding has been asked for. A turn does not wait for it twice.
    was_embedded: bool = False

    @property
    def today(self) -> date | None:
        return self.now.date() if self.now else None

    @property
    def zone(self) -> tzinfo:
        return (self.now and self.now.tzinfo) or UTC

    @property
    def sends_tool_history(self) -> bool:
        return self.spec.has_tools and self.conversation.send_tool_history

    @property
    def allows_recall(self) -> bool:
        """Whether the conversation's switches, and those of any variant, leave recall on."""
        variant_allows = self.variant_scope is None or self.variant_scope.with_recall
        return variant_allows and self.conversation.search_enabled

    @classmethod
    async def of(
        cls, conversation: Conversation, catalog: Catalog | None = None
    ) -> "RequestConfig":
        """Look up the conversation's model and its limits, loading the catalog if none is given."""
        catalog = catalog or await in_thread(Catalog.load, conversation.owner_id)
        if conversation.project_id:
            catalog = await in_thread(catalog.within, conversation.project_id)
        spec = catalog.require(conversation.model).in_conversation(conversation)
        spec = await abilities.up_to_date(spec)
        return cls(conversation, catalog, spec, await limits_of(spec, conversation.context_tokens))
