"""Starts what a benchmark runs against: a real server, a scripted provider and a user."""

import asyncio
import uuid
from collections.abc import Iterator
from contextlib import closing, contextmanager
from typing import Any
from unittest import mock

import numpy as np
from django.conf import settings
from django.contrib.auth.models import User
from django.test import Client

from conversations.models import ApiToken
from conversations.providers import embeddings
from conversations.providers.encoder import files
from conversations.providers.spec import ModelSpec
from conversations.search.embedder import Embedder
from conversations.search.vectors import Vectors
from tests.support.clients import Api
from tests.support.provider import ScriptedProvider
from tests.support.server import Server

BUILTIN_MODEL = files.KEY


def new_client(server: Server) -> Api:
    """Create a user, and return an API client that acts as that user."""
    user = User.objects.create_user(uuid.uuid4().hex)
    return Api(server, ApiToken.issue(user.id, "benchmark"), user)


@contextmanager
def running_site(workers: int = 1, **environment: str) -> Iterator[tuple[Api, ScriptedProvider]]:
    """Run a server with these extra environment variables, and yield a client and the provider."""
    with closing(ScriptedProvider()) as provider:
        server = Server(
            settings.DATA_DIR, provider.environment | environment, f"--workers={workers}"
        ).start()
        try:
            yield new_client(server), provider
        finally:
            server.stop()


def session_key_for(user: User) -> str:
    """Log the user in, and return the value of their session cookie."""
    client = Client()
    client.force_login(user, backend="django.contrib.auth.backends.ModelBackend")
    return client.cookies["sessionid"].value


def restart_with(server: Server, embedding_model: str) -> None:
    """Restart the server with search by meaning on, or with it off if no model is given."""
    server.environment["CHATSITE_EMBEDDING_MODEL"] = embedding_model
    server.restart()


@contextmanager
def embedding_each_text_once() -> Iterator[None]:
    """Reuse each text's vector in this process, since the benchmarks store it many times."""
    embed = embeddings.embed
    known: dict[str, Vectors] = {}

    async def embed_once(spec: ModelSpec, texts: list[str], **options: Any) -> Vectors:
        if new := list(set(texts).difference(known)):
            known.update(zip(new, await embed(spec, new, **options), strict=True))
        return np.array([known[text] for text in texts])

    with mock.patch.object(embeddings, "embed", embed_once):
        yield


def embed_everything(model: str) -> None:
    """Embed all that is stored."""
    settings.CHATSITE_EMBEDDING_MODEL = model
    with embedding_each_text_once():
        asyncio.run(Embedder().embed_waiting())
