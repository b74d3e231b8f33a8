"""Asks OpenRouter whether a key is valid. Its list of models is public, so that proves nothing."""

import asyncio
import logging

from conversations.providers.clients import provider_for
from conversations.providers.endpoint import Endpoint
from conversations.providers.failures import explain_listing

logger = logging.getLogger(__name__)

_TIMEOUT_SECONDS = 15


async def is_confirmed(endpoint: Endpoint) -> bool:
    """Return whether the server vouches for the key. A proxy may be unable to, even if it works."""
    client = (await asyncio.to_thread(provider_for, endpoint)).client
    try:
        async with asyncio.timeout(_TIMEOUT_SECONDS):
            await client.get("/key", cast_to=object, options={"max_retries": 0})
    except Exception as error:
        logger.info("OpenRouter did not confirm a key: %s", explain_listing(error, endpoint).cause)
        return False
    return True
