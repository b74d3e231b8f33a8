"""The catalog of available models, gathered from the environment, the settings and the admin.

A model's key is `prefix:name`, where the prefix identifies its provider.
"""

import os
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache
from importlib.util import find_spec
from uuid import UUID

from django.conf import settings
from django.db.models import Q
from django.utils.translation import gettext as _

from conversations.exceptions import Invalid
from conversations.models import (
    ChatModel,
    Conversation,
    ModelRecord,
    Project,
    Provider,
    ProviderKind,
)
from conversations.models.owned import closed_to
from conversations.providers.endpoint import Endpoint, endpoint_from_environment, endpoint_of
from conversations.providers.known import Known, Prices
from conversations.providers.spec import ModelSpec

# The settings that name a model by its key.
MODEL_SETTINGS = ("CHATSITE_MODEL", "CHATSITE_SUMMARY_MODEL", "CHATSITE_EMBEDDING_MODEL")

# What is known of models, by their server's digest and their name.
_KnownModels = dict[tuple[str, str], Known]


@cache
def builtin_is_installed() -> bool:
    return find_spec("mistralrs") is not None


def unused_prefix(endpoint: Endpoint) -> str:
    """Return a prefix for a new provider: its kind, such as `local`, or else `local-2` and so on.

    Conversations and settings name a model by its prefix. Giving a new server a prefix that they
    already use would send their text to that server.
    """
    named_in_settings = [getattr(settings, name) for name in MODEL_SETTINGS]
    configured = {*_environment_endpoints(), *(key.partition(":")[0] for key in named_in_settings)}
    stored = set(Provider.objects.values_list("prefix", flat=True))
    prefix = endpoint.kind.value
    # Where the environment sets this kind up, its own prefix means the environment's server anyway.
    if (
        prefix in configured
        and prefix not in stored
        and endpoint.is_same_server(endpoint_from_environment(endpoint.kind))
    ):
        return prefix
    number = 1
    while (
        prefix in stored
        or prefix in configured
        or Conversation.objects.filter(model__startswith=f"{prefix}:").exists()
    ):
        number += 1
        prefix = f"{endpoint.kind.value}-{number}"
    return prefix


def spec_of(model: ChatModel) -> ModelSpec:
    """Return a stored model's spec, with what is known of it. Queries the database."""
    spec = _typed_spec(model, endpoint_of(model.provider))
    return _with_known(spec, _load_known([spec]))


def _load_known(specs: list[ModelSpec], open_endpoints: Iterable[Endpoint] = ()) -> _KnownModels:
    """Load what is known of these models, and of those in use at these endpoints, in one query."""
    servers = {endpoint.digest for endpoint in {spec.endpoint for spec in specs}}
    records = ModelRecord.objects.filter(
        Q(server__in=servers, name__in={spec.name for spec in specs})
        | Q(server__in=[endpoint.digest for endpoint in open_endpoints], in_use=True)
    )
    return {(record.server, record.name): Known.of_record(record) for record in records}


def _with_known(spec: ModelSpec, known: _KnownModels) -> ModelSpec:
    found = known.get((spec.endpoint.digest, spec.name))
    return replace(spec, known=found) if found else spec


def _typed_spec(model: ChatModel, endpoint: Endpoint) -> ModelSpec:
    return ModelSpec(
        key=model.key,
        endpoint=endpoint,
        label=model.label,
        window=model.window,
        thinking=model.thinking,
        tools_allowed=model.has_tools,
        sees_images=model.sees_images,
        typed_prices=Prices.of(model.input_price, model.cached_input_price, model.output_price),
    )


def _environment_endpoints() -> dict[str, Endpoint]:
    """Return the providers that the environment sets up, by prefix, in order of preference."""
    endpoints = {}
    for kind in ProviderKind:
        endpoint = endpoint_from_environment(kind)
        preset = endpoint.preset
        is_set_up = bool(endpoint.key) if preset.hosted else preset.url_variable in os.environ
        if is_set_up:
            endpoints[kind.value] = endpoint
    return endpoints


def _default_models(endpoints: dict[str, Endpoint]) -> dict[str, ModelSpec]:
    """Return the default model of each endpoint that has one, by key."""
    specs = {}
    for prefix, endpoint in endpoints.items():
        if endpoint.preset.default_model:
            key = f"{prefix}:{endpoint.preset.default_model}"
            specs[key] = ModelSpec(key, endpoint)
    return specs


def _preference(spec: ModelSpec) -> tuple[bool, int]:
    """Return a sort key that follows the order of ProviderKind and puts built-in models last."""
    return spec.is_builtin, list(ProviderKind).index(spec.endpoint.kind)


def _default_key(models: list[ChatModel], by_preference: list[ModelSpec]) -> str:
    """Return the default model's key: the setting, the admin's choice or the first listed."""
    if settings.CHATSITE_MODEL:
        return settings.CHATSITE_MODEL
    for model in models:
        if model.is_default and model.enabled:
            return model.key
    return by_preference[0].key if by_preference else ""


@dataclass(frozen=True)
class Catalog:
    """A snapshot of the models that users may choose, and of those that work in the background."""

    # The models in the picker, by key, in order of preference.
    listed: dict[str, ModelSpec]
    default_key: str
    # The providers that only the environment sets up, by prefix. Users may name any model of these.
    open_endpoints: dict[str, Endpoint]
    # If set, this model writes every title and summary.
    summary_model: ModelSpec | None
    # The model that CHATSITE_EMBEDDING_MODEL names. `embeddings` knows of the site's switch too.
    embedding_model_in_setting: ModelSpec | None
    known: _KnownModels = field(default_factory=dict)
    # The models that are limited to groups which this catalog's user is not in, by key.
    closed: dict[str, ModelSpec] = field(default_factory=dict)
    # Whether this is the catalog of a project that is locked to local models. See `within`.
    local_only: bool = False

    @property
    def hosted_prefixes(self) -> set[str]:
        """The prefixes of the connections that are hosted."""
        listed = {
            key.partition(":")[0]: spec.endpoint
            for key, spec in (self.listed | self.closed).items()
        }
        endpoints = self.open_endpoints | listed
        return {prefix for prefix, endpoint in endpoints.items() if not endpoint.is_local}

    @classmethod
    def load(cls, user_id: int | None = None) -> "Catalog":
        """Build the site's catalog, or a user's. Queries the database, so call it in a thread."""
        providers = {provider.prefix: provider for provider in Provider.objects.all()}
        models = list(ChatModel.objects.select_related("provider")) if providers else []
        endpoints = {provider.id: endpoint_of(provider) for provider in providers.values()}
        # A provider that was added between the two queries is left for the next load.
        models = [model for model in models if model.provider_id in endpoints]
        offered = [model for model in models if model.enabled]
        listed = {model.key: _typed_spec(model, endpoints[model.provider_id]) for model in offered}
        # A withdrawn model is sent nothing, even if a setting names it.
        withdrawn = {model.key for model in models if not model.enabled}

        open_endpoints = {
            prefix: endpoint
            for prefix, endpoint in _environment_endpoints().items()
            if prefix not in providers
        }
        listed |= _default_models(open_endpoints)
        if builtin_is_installed() and ProviderKind.BUILTIN not in providers:
            listed |= _default_models({ProviderKind.BUILTIN.value: Endpoint(ProviderKind.BUILTIN)})
        if settings.CHATSITE_MODEL and settings.CHATSITE_MODEL not in {*listed, *withdrawn}:
            configured = _spec_from_setting(settings.CHATSITE_MODEL, providers)
            if configured:
                listed[configured.key] = configured

        summary_key = settings.CHATSITE_SUMMARY_MODEL or next(
            (model.key for model in offered if model.for_summaries), ""
        )
        summary_model = None
        if summary_key not in withdrawn:
            summary_model = listed.get(summary_key) or _spec_from_setting(summary_key, providers)

        by_preference = sorted(listed.values(), key=_preference)
        # The default is the same for everyone, or limiting it would move conversations unasked.
        default_key = _default_key(models, by_preference)
        closed = {}
        if user_id is not None and offered:
            closed_ids = set(closed_to(ChatModel, user_id).values_list("id", flat=True))
            closed = {model.key: listed[model.key] for model in offered if model.id in closed_ids}
            by_preference = [spec for spec in by_preference if spec.key not in closed]
        in_background = [summary_model] if summary_model else []
        known = _load_known([*by_preference, *in_background], open_endpoints.values())
        return cls(
            listed={spec.key: _with_known(spec, known) for spec in by_preference},
            default_key=default_key,
            open_endpoints=open_endpoints,
            summary_model=_with_known(summary_model, known) if summary_model else None,
            embedding_model_in_setting=_spec_from_setting(
                settings.CHATSITE_EMBEDDING_MODEL, providers
            ),
            known=known,
            closed=closed,
        )

    def within(self, project_id: UUID | None) -> "Catalog":
        """Return the catalog as it is inside this project. Queries the database if there is one."""
        if project_id and Project.objects.filter(id=project_id, local_only=True).exists():
            summary_model = self.summary_model
            if summary_model and not summary_model.is_local:
                summary_model = None
            return replace(self, local_only=True, summary_model=summary_model)
        return self

    @property
    def choices(self) -> list[ModelSpec]:
        """The listed models that may be picked."""
        return [spec for spec in self.listed.values() if spec.is_local or not self.local_only]

    def summary_model_for(self, conversation_model: ModelSpec) -> ModelSpec:
        """Return the model that writes a conversation's title and summaries.

        By default that is the conversation's own model, so that a local conversation stays local.
        """
        return self.summary_model or conversation_model

    def get(self, key: str) -> ModelSpec | None:
        """Return the model with this key, or None if unavailable. A blank key means the default."""
        spec = self._find(key or self.default_key)
        return None if spec and self.local_only and not spec.is_local else spec

    def _find(self, key: str) -> ModelSpec | None:
        if key in self.listed:
            return self.listed[key]
        prefix, _colon, name = key.partition(":")
        if name and prefix in self.open_endpoints:
            return _with_known(ModelSpec(key, self.open_endpoints[prefix]), self.known)
        return None

    def require(self, key: str) -> ModelSpec:
        """Return the model with this key as `get` does, but raise Invalid if it is unavailable."""
        key = key or self.default_key
        if spec := self.get(key):
            return spec
        if self._find(key):
            raise Invalid(
                _("This project uses only local models, and %(model)s is hosted. Pick another one.")
                % {"model": key}
            )
        if key in self.closed:
            raise Invalid(
                _("The model %(model)s is only for groups that you are not in. Pick another one.")
                % {"model": key}
            )
        if not key:
            raise Invalid(_("No model is set up. An administrator can add one in the admin."))
        raise Invalid(
            _("The model %(model)s is not available here. Pick another one.") % {"model": key}
        )


def _spec_from_setting(key: str, providers: dict[str, Provider]) -> ModelSpec | None:
    """Return the model that a setting names, whether or not the admin lists it.

    Return None if the key is blank or malformed, or names no known provider.
    """
    prefix, _colon, name = key.partition(":")
    if name and prefix in providers:
        return ModelSpec(key, endpoint_of(providers[prefix]))
    if name and prefix in ProviderKind.values:
        return ModelSpec(key, endpoint_from_environment(ProviderKind(prefix)))
    return None
