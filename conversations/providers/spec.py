"""One model as a plain value: where it is, and what it can do."""

from dataclasses import dataclass, field, replace
from pathlib import PurePath
from uuid import UUID

from conversations.models import Conversation, ProviderKind
from conversations.providers import bundled, thinking
from conversations.providers.endpoint import Endpoint
from conversations.providers.known import Known, OfferedModel, Prices
from conversations.values import Modalities

BUILTIN_WINDOW = 8_192


@dataclass(frozen=True)
class ModelSpec:
    """Everything needed to call one model, whether or not the admin has a ChatModel for it.

    The fields from `window` to `typed_prices` are what an administrator typed, or None. The
    properties combine them with what has been found out, and a typed value wins.
    """

    key: str
    endpoint: Endpoint
    label: str = ""
    window: int | None = None
    thinking: str = ""
    tools_allowed: bool | None = None
    sees_images: bool | None = None
    typed_prices: Prices | None = None
    known: Known = field(default_factory=Known)
    # The conversation that the model is about to answer in, if any.
    conversation_id: UUID | None = None

    def in_conversation(self, conversation: Conversation) -> "ModelSpec":
        """Return the spec for one conversation, in which an unconfirmed cut may apply."""
        return replace(self, conversation_id=conversation.id)

    @property
    def name(self) -> str:
        return self.key.partition(":")[2]

    @property
    def is_builtin(self) -> bool:
        return self.endpoint.kind == ProviderKind.BUILTIN

    @property
    def is_local(self) -> bool:
        """Whether text that is sent to this model stays on the site's own machines."""
        is_remote = self.published.is_remote
        if is_remote is None:
            # Ollama names its cloud models in this way.
            is_remote = self.name.endswith((":cloud", "-cloud"))
        return self.endpoint.is_local and not is_remote

    @property
    def display_name(self) -> str:
        if self.label:
            return self.label
        # A built-in model's name is a hub id or a folder, of which the last part is enough.
        return PurePath(self.name).name if self.is_builtin else self.name

    @property
    def published(self) -> OfferedModel:
        return self.known.published or OfferedModel(self.name)

    @property
    def stated_window(self) -> int | None:
        """The window that was typed, or else the one that the server gives."""
        return self.window or (BUILTIN_WINDOW if self.is_builtin else self.published.window)

    @property
    def known_window(self) -> int | None:
        """The stated window, unless the server has cut a request shorter since it was stated."""
        cut_at = self.known.recent_cut(self.stated_window)
        if cut_at and self.known.cut_only_in in (None, self.conversation_id):
            return cut_at
        return self.stated_window

    def listed_window(self) -> int | None:
        """Return the window that the bundled list gives a hosted model. Call it in a thread."""
        return bundled.window(self.endpoint.kind, self.name)

    @property
    def has_tools(self) -> bool:
        if self.is_builtin:
            return False
        if self.tools_allowed is not None:
            return self.tools_allowed
        return not self.known.refused_tools and self.published.has_tools is not False

    @property
    def prices(self) -> Prices | None:
        return self.typed_prices or self.published.prices

    @property
    def takes_thinking(self) -> bool:
        if self.is_builtin:
            return False
        if self.has_tools and thinking.must_be_off_with_tools(self.endpoint.kind, self.name):
            return False
        if self.thinking:
            return True
        if self.published.takes_thinking is not None:
            return self.published.takes_thinking
        return bundled.takes_thinking(self.endpoint.kind, self.name)

    @property
    def takes_temperature(self) -> bool:
        if self.published.takes_temperature is not None:
            return self.published.takes_temperature
        return bundled.takes_temperature(self.endpoint.kind, self.name)

    @property
    def modalities(self) -> Modalities:
        """What the model can read besides text."""
        if self.is_builtin:
            return Modalities(images=False, pdfs=False)
        has_own_sdk = self.endpoint.preset.has_own_sdk
        sees_images = self.sees_images
        if sees_images is None:
            sees_images = self.published.sees_images
        if sees_images is None:
            sees_images = has_own_sdk or bundled.sees_images(self.endpoint.kind, self.name)
        return Modalities(images=sees_images, pdfs=sees_images and has_own_sdk)

    @property
    def has_web_search(self) -> bool:
        return self.has_tools and self.endpoint.preset.has_web_search
