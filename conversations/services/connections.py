"""Checks, saves and removes connections to model servers.

A conversation with no model of its own follows the site's default, and the others name their
model by its connection's prefix. The functions here see to it that a change to either does not send
a conversation's history to a server that nobody chose for it.
"""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager

from django.conf import settings
from django.db import transaction
from django.db.models import QuerySet, Value
from django.db.models.functions import Concat, Left
from django.utils.translation import gettext as _

from conversations import prompts
from conversations.exceptions import Invalid
from conversations.models import ChatModel, Conversation, Provider, ProviderKind
from conversations.models.turn import MAX_MODEL_KEY_LENGTH
from conversations.providers import abilities, oneshot, openrouter_key
from conversations.providers.catalog import MODEL_SETTINGS, Catalog
from conversations.providers.endpoint import endpoint_of
from conversations.providers.failures import Cause, ModelFailure
from conversations.providers.spec import ModelSpec

# A prefix cannot hold a full stop, so no connection can ever answer a key that starts with this.
_REMOVED = "removed."


async def check_server(spec: ModelSpec) -> None:
    """Check that the model's server answers, and store what it publishes. Raises ModelFailure."""
    try:
        await abilities.refresh(spec.endpoint)
    except ModelFailure as error:
        if error.failure.cause in (Cause.UNREACHABLE, Cause.TIMEOUT):
            raise
        # Some gateways have no list of models, and some keys may chat but not list.
        try:
            await oneshot.ask(spec, prompts.CONNECTION_TEST, output_tokens=24)
        except ModelFailure as chat_error:
            if chat_error.failure.cause == error.failure.cause:
                raise
            raise Invalid(f"{error} {chat_error}") from chat_error
    else:
        is_openrouter = spec.endpoint.kind == ProviderKind.OPENROUTER
        if is_openrouter and not await openrouter_key.is_confirmed(spec.endpoint):
            # A short reply settles it, and its failure says what is wrong with the key.
            await oneshot.ask(spec, prompts.CONNECTION_TEST, output_tokens=24)


@contextmanager
def keeping_conversations_in_place() -> Iterator[None]:
    """Keep begun conversations on the old default, if the block moves it to another server."""
    with transaction.atomic():
        old = Catalog.load().get("")
        yield
        new = Catalog.load().get("")
        if old is None:
            return
        if new is None or not new.endpoint.is_same_server(old.endpoint):
            _following_the_default().update(model=old.key)


def _following_the_default() -> QuerySet[Conversation]:
    """Return the conversations that name no model, and that a model has already answered."""
    return Conversation.objects.filter(model="", turns__model__gt="")


def make_default(model: ChatModel) -> int:
    """Save the model as the default, and return how many begun conversations change server."""
    old = Catalog.load().get("")
    model.save()
    model.make_default()
    new = Catalog.load().get("")
    if new is None or (old and new.endpoint.is_same_server(old.endpoint)):
        return 0
    return _following_the_default().distinct().count()


def save(provider: Provider, names: Sequence[str], default_name: str, *, only_these: bool) -> None:
    """Save a connection and offer the named models. `only_these` withdraws its other models.

    The default model becomes `default_name`. If that is blank, the default stays as it is.
    """
    with keeping_conversations_in_place():
        before = Catalog.load()
        provider.save()
        _keep_environment_models(provider, before)
        stored = set(provider.chat_models.values_list("name", flat=True))
        ChatModel.objects.bulk_create(
            [ChatModel(provider=provider, name=name) for name in names if name not in stored],
            ignore_conflicts=True,
        )
        provider.chat_models.filter(name__in=names).update(enabled=True)
        if only_these:
            provider.chat_models.exclude(name__in=names).update(enabled=False)
        if default_name:
            provider.chat_models.get(name=default_name).make_default()
        else:
            _restore_default(before)


def _keep_environment_models(provider: Provider, before: Catalog) -> None:
    """List the models in use on a provider that, until now, only the environment set up.

    A stored provider offers only its listed models, so their conversations would otherwise stop.
    """
    if provider.prefix in before.open_endpoints:
        in_use = Conversation.objects.filter(model__startswith=f"{provider.prefix}:")
        longest = ChatModel._meta.get_field("name").max_length or 0
        for key in in_use.values_list("model", flat=True).distinct():
            name = key.partition(":")[2]
            if 0 < len(name) <= longest:
                provider.chat_models.get_or_create(name=name)


def _restore_default(before: Catalog) -> None:
    """Mark the earlier default as the default, if a new model has displaced it.

    While no model is marked, the default is the first in order of preference, and a new model may
    come first. A default that has just been withdrawn is left withdrawn.
    """
    old = before.get("")
    if old is None or Catalog.load().default_key == old.key:
        return
    prefix = old.key.partition(":")[0]
    provider, _created = Provider.objects.get_or_create(
        prefix=prefix, defaults={"kind": old.endpoint.kind}
    )
    _keep_environment_models(provider, before)
    model, _created = provider.chat_models.get_or_create(name=old.name)
    if model.enabled:
        model.make_default()


def count_conversations(provider: Provider) -> int:
    """Return how many conversations send their next message to this connection."""
    start = f"{provider.prefix}:"
    count = Conversation.objects.filter(model__startswith=start).count()
    if Catalog.load().default_key.startswith(start):
        count += _following_the_default().distinct().count()
    return count


def _settings_naming(key: str) -> list[str]:
    """Return the names of the settings that name this model."""
    return [name for name in MODEL_SETTINGS if getattr(settings, name) == key]


def obstacle_to_deleting(model: ChatModel) -> str:
    """Return the reason why the model cannot be deleted, or "" if it can.

    A setting may name a model that is not stored, so text would go on being sent to it.
    """
    if names := _settings_naming(model.key):
        return _(
            "%(setting)s names %(model)s, so deleting it would not stop its use. Withdraw it "
            "instead, or change that setting."
        ) % {"setting": names[0], "model": model.key}
    return ""


def effects_of_withdrawing(model: ChatModel) -> list[str]:
    """Return what an administrator should know about the other work of a withdrawn model."""
    names = _settings_naming(model.key)
    effects = []
    if "CHATSITE_MODEL" in names:
        effects.append(
            _(
                "%(model)s is withdrawn, but CHATSITE_MODEL still makes it the default. Users must "
                "pick another model until you change that setting."
            )
        )
    was_chosen_in_admin = model.for_summaries and not settings.CHATSITE_SUMMARY_MODEL
    if was_chosen_in_admin or "CHATSITE_SUMMARY_MODEL" in names:
        effects.append(
            _(
                "%(model)s is withdrawn, so each conversation's own model writes its title and "
                "summaries."
            )
        )
    if "CHATSITE_EMBEDDING_MODEL" in names:
        effects.append(
            _(
                "%(model)s is withdrawn from the picker, but is still sent text for search until "
                "you change CHATSITE_EMBEDDING_MODEL."
            )
        )
    return [effect % {"model": model.key} for effect in effects]


def obstacle_to_removing(provider: Provider) -> str:
    """Return the reason why the connection cannot be removed, or "" if it can.

    Without the connection, a setting that names it would mean the usual address of its kind.
    """
    for name in MODEL_SETTINGS:
        if getattr(settings, name).startswith(f"{provider.prefix}:"):
            return _(
                "%(setting)s names a model of %(connection)s. Change that setting and restart "
                "Chatsite before you remove the connection."
            ) % {"setting": name, "connection": provider}
    return ""


def remove(provider: Provider) -> None:
    """Delete a connection and its models. Its conversations then ask for another model."""
    if obstacle := obstacle_to_removing(provider):
        raise Invalid(obstacle)
    with transaction.atomic():
        with keeping_conversations_in_place():
            Provider.objects.filter(id=provider.id).delete()
        # The environment may set up another server under the prefix that has just become free.
        successor = Catalog.load().open_endpoints.get(provider.prefix)
        if successor and not successor.is_same_server(endpoint_of(provider)):
            stranded = Conversation.objects.filter(model__startswith=f"{provider.prefix}:")
            stranded.update(model=Left(Concat(Value(_REMOVED), "model"), MAX_MODEL_KEY_LENGTH))
