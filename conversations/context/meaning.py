"""Embeds a new message, so that the passages and notes for it are also found by meaning."""

from dataclasses import replace

from conversations.context import elsewhere, loader
from conversations.context.config import RequestConfig
from conversations.context.loader import Stored
from conversations.providers import embeddings
from conversations.providers.spec import ModelSpec
from conversations.runtime.threads import in_thread
from conversations.search import query_embedder
from conversations.tools.deps import SECONDS_FOR_MEANING


async def with_meaning(
    config: RequestConfig,
    stored: Stored,
    *,
    seconds: float = SECONDS_FOR_MEANING,
    builtin_only: bool = False,
) -> RequestConfig:
    """Return the config with the message's embedding, if there is anything to search with it.

    With `builtin_only`, the message is not sent to a provider.
    """
    text = stored.subject.text
    model = await embeddings.ready_model()
    if model is None or config.was_embedded or not text:
        return config
    if not model.is_builtin and (builtin_only or not _may_be_sent_to(model, config, stored)):
        return config
    if not await _has_something_to_search(config, stored):
        return config
    owner_id = config.conversation.owner_id
    meaning = await query_embedder.embed_query(owner_id, text, seconds=seconds, model=model)
    return replace(config, meaning=meaning, was_embedded=True)


async def _has_something_to_search(config: RequestConfig, stored: Stored) -> bool:
    history = stored.history
    if (history.summary or history.backlog) and config.allows_recall:
        return True
    attached = [*config.attachments, *stored.project_files]
    attached += [file.attached for pin in history.pins for file in pin.files]
    attached += [file.attached for turn in history.turns for file in turn.files]
    if any(file.text_tokens for file in attached) or not loader.all_notes_fit(config, stored):
        return True
    if not elsewhere.is_on(config, stored.preferences):
        return False
    sources = elsewhere.sources_for(config, stored.preferences)
    return await in_thread(sources.exclude(head=None).exists)


def _may_be_sent_to(model: ModelSpec, config: RequestConfig, stored: Stored) -> bool:
    """Return whether the message may be sent to an embedding model other than the built-in one.

    Only a user who chose recall from every conversation has agreed to that, and to its cost.
    """
    if not elsewhere.is_on(config, stored.preferences):
        return False
    if config.catalog.local_only:
        return model.is_local
    return model.is_local or stored.preferences.share_local or not config.spec.is_local
