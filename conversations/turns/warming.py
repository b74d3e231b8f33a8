"""Loads, as the server starts, what its first reply would otherwise wait seconds for."""

import asyncio
import gc
import logging

from pydantic_ai.messages import ModelMessagesTypeAdapter

from conversations.exceptions import ServiceError
from conversations.models import Turn
from conversations.providers import clients
from conversations.providers.catalog import Catalog
from conversations.providers.spec import ModelSpec
from conversations.runtime.threads import in_thread

logger = logging.getLogger(__name__)

# Each provider's SDK takes tens of megabytes, so only those that these turns used are loaded.
_RECENT_TURNS = 200


def _likely_models() -> list[ModelSpec]:
    """Return the default model, and then those of the latest turns."""
    catalog = Catalog.load()
    recent_keys = Turn.objects.order_by("-id").values_list("model", flat=True)[:_RECENT_TURNS]
    specs = [catalog.get(key) for key in dict.fromkeys(["", *recent_keys])]
    return [spec for spec in specs if spec and not spec.is_builtin]


async def warm_up() -> None:
    """Import the likely models' SDKs. This sends no request, and downloads nothing."""
    for spec in await in_thread(_likely_models):
        try:
            await clients.model_for(spec)
        except ServiceError as error:
            # The first turn that uses this model tells its user the same.
            logger.debug("%s cannot be used: %s", spec.key, error)
    await asyncio.to_thread(ModelMessagesTypeAdapter.rebuild)
    # What has been imported stays, and a garbage collection that scans it stalls every reply.
    gc.freeze()
