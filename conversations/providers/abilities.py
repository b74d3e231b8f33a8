"""Finds out what models can do, stores it, and describes it to an administrator."""

import asyncio
import logging
import time
from dataclasses import dataclass, replace
from typing import Any

from django.db import transaction
from django.utils.translation import gettext as _

from conversations import token_count
from conversations.models import ModelRecord, ProviderKind
from conversations.providers import discovery
from conversations.providers.endpoint import Endpoint
from conversations.providers.failures import ModelFailure
from conversations.providers.known import Known, OfferedModel
from conversations.providers.spec import ModelSpec
from conversations.runtime import tasks
from conversations.runtime.threads import in_thread, in_turn_thread

logger = logging.getLogger(__name__)

# A local server may be restarted with another model at any time. A hosted list rarely changes.
_LOCAL_REFRESH_SECONDS = 30
_HOSTED_REFRESH_SECONDS = 6 * 60 * 60
_RETRY_SECONDS = 30
_FIRST_LOOKUP_WAIT_SECONDS = 4
# The window assumed for a local server that reports none. It is small because some servers
# silently drop the start of a request that is too long.
ASSUMED_WINDOW = 4_096


@dataclass(frozen=True)
class _Lookup:
    """A task that asks a server about one model. Its result is None if the server failed."""

    task: asyncio.Task[OfferedModel | None]
    started_at: float
    may_load: bool
    is_worth_waiting_for: bool

    @property
    def age(self) -> float:
        return time.monotonic() - self.started_at

    @property
    def answer(self) -> OfferedModel | None:
        if not self.task.done() or self.task.cancelled() or self.task.exception():
            return None
        return self.task.result()


# This process's latest lookup of each model, by its endpoint and name.
_lookups: dict[tuple[Endpoint, str], _Lookup] = {}


async def refresh(endpoint: Endpoint) -> list[OfferedModel]:
    """List a server's models and store what it publishes. Raises ModelFailure.

    An administrator asks for this, perhaps after mending the server, so it also forgets which of
    its models have refused tools or cut a request.
    """
    offered = await discovery.list_models(endpoint)
    return await in_thread(_store_list, endpoint, offered)


@transaction.atomic
def _store_list(endpoint: Endpoint, offered: list[OfferedModel]) -> list[OfferedModel]:
    records = ModelRecord.objects.filter(server=endpoint.digest)
    records.update(refused_tools=False, cut_at=None, window_at_cut=None)
    earlier = {record.name: Known.of_record(record).published for record in records}
    merged = {model.name: _merged(earlier.get(model.name), model) for model in offered}
    ModelRecord.objects.bulk_create(
        [
            ModelRecord(server=endpoint.digest, name=name, published=model.to_json())
            for name, model in merged.items()
            if len(name) <= ModelRecord.LONGEST_NAME
        ],
        update_conflicts=True,
        unique_fields=["server", "name"],
        update_fields=["published"],
    )
    return list(merged.values())


def _merged(earlier: OfferedModel | None, newer: OfferedModel) -> OfferedModel:
    return earlier.updated_by(newer) if earlier else newer


async def up_to_date(spec: ModelSpec, *, about_to_ask: bool = False) -> ModelSpec:
    """Return the spec with what its server publishes, asking the server when that is due.

    This waits for the server, briefly, only if too little is stored. Otherwise the lookup goes on
    in the background, for later turns. Pass `about_to_ask` if a request to the model follows, since
    it then costs nothing to have Ollama load the model and show its window.
    """
    endpoint = spec.endpoint
    if endpoint.kind in (ProviderKind.BUILTIN, ProviderKind.OPENAI, ProviderKind.OPENAI_CHAT):
        return spec
    stored = spec.known.published
    lacks_window = not (spec.known_window or endpoint.preset.hosted)
    may_load = about_to_ask and lacks_window
    lookup = _lookups.get((endpoint, spec.name))
    if lookup is None or _is_due(lookup, spec, may_load):
        task = tasks.spawn(_look_up(spec, may_load), "Asking what a model can do")
        lookup = _Lookup(task, time.monotonic(), may_load, _is_worth_waiting(lookup, spec))
        _lookups[endpoint, spec.name] = lookup
    # pydantic-ai knows enough of the models that have an SDK, so those never wait.
    if endpoint.preset.has_own_sdk or (stored and not lacks_window):
        return spec
    is_loading = may_load and endpoint.kind == ProviderKind.OLLAMA
    longest_wait = discovery.LOAD_TIMEOUT_SECONDS if is_loading else _FIRST_LOOKUP_WAIT_SECONDS
    if lookup.is_worth_waiting_for and not lookup.task.done():
        await asyncio.wait([lookup.task], timeout=max(longest_wait - lookup.age, 0))
    if answer := lookup.answer:
        return replace(spec, known=replace(spec.known, published=_merged(stored, answer)))
    return spec


def _is_due(lookup: _Lookup, spec: ModelSpec, may_load: bool) -> bool:
    """Return whether to ask the server again, given the latest lookup of this model."""
    if lookup.answer is None and lookup.task.done():
        return lookup.age > _RETRY_SECONDS
    if may_load and not lookup.may_load:
        return True
    if not lookup.task.done():
        return False
    if spec.known.published is None:
        # The answer has not been stored, or its record has been deleted.
        return True
    hosted = spec.endpoint.preset.hosted
    return lookup.age > (_HOSTED_REFRESH_SECONDS if hosted else _LOCAL_REFRESH_SECONDS)


def _is_worth_waiting(previous: _Lookup | None, spec: ModelSpec) -> bool:
    """Return whether a new lookup is likely to say more than the previous one did."""
    if previous is None:
        return True
    if not previous.task.done():
        return previous.is_worth_waiting_for
    if previous.answer is None:
        return False
    # A server that gives the trained length will also give the window, once the model is loaded.
    return spec.known.published is None or previous.answer.trained_window is not None


async def _look_up(spec: ModelSpec, may_load: bool) -> OfferedModel | None:
    try:
        answer = await discovery.look_up(spec.endpoint, spec.name, may_load=may_load)
    except ModelFailure as error:
        logger.debug("Nothing found out about %s: %s", spec.key, error.failure.cause)
        return None
    earlier = spec.known.published
    if earlier is None or earlier.updated_by(answer) != earlier:
        with tasks.logging_failure("Storing what a model can do"):
            await in_turn_thread(_store_answer, spec, answer)
    return answer


@transaction.atomic
def _store_answer(spec: ModelSpec, answer: OfferedModel) -> None:
    # The record is read again, since the catalog does not load those of models that are not in use.
    record = ModelRecord.objects.filter(server=spec.endpoint.digest, name=spec.name).first()
    earlier = Known.of_record(record).published if record else None
    columns: dict[str, Any] = {"published": _merged(earlier, answer).to_json()}
    if earlier and earlier.has_tools is False and answer.has_tools:
        columns["refused_tools"] = False
    _store(spec, columns)


def _store(spec: ModelSpec, columns: dict[str, Any]) -> None:
    """Write these columns of the model's record, and leave the others as they are."""
    if len(spec.name) > ModelRecord.LONGEST_NAME:
        return
    ModelRecord.objects.bulk_create(
        [ModelRecord(server=spec.endpoint.digest, name=spec.name, in_use=True, **columns)],
        update_conflicts=True,
        unique_fields=["server", "name"],
        update_fields=["in_use", *columns],
    )


def remember(spec: ModelSpec, **learned: Any) -> ModelSpec:
    """Return the spec with these fields of its `known` changed, and store them in the background.

    A reply neither waits for the write nor fails with it.
    """
    known = replace(spec.known, **learned)
    columns = dict(learned)
    if "rates" in columns:
        columns["rates"] = known.rates.by_script

    async def store() -> None:
        with tasks.logging_failure("Storing what a model can do"):
            await in_turn_thread(_store, spec, columns)

    tasks.spawn(store(), "Storing what a model can do")
    return replace(spec, known=known)


def assumed_window(spec: ModelSpec) -> int:
    """Return the window to assume for a local model whose server gives none."""
    return min(ASSUMED_WINDOW, spec.published.trained_window or ASSUMED_WINDOW)


@dataclass(frozen=True)
class Ability:
    """One thing that is known of a model, in an administrator's language."""

    label: str
    value: str
    source: str


def describe(spec: ModelSpec) -> list[Ability]:
    """Return the model's abilities and where each came from. This asks no server or database."""

    def source(name: str, typed: object) -> str:
        if typed is not None:
            return _("Typed by an administrator")
        origin = spec.published.origins.get(name)
        return str(origin.label) if origin else _("Assumed")

    def yes_or_no(value: bool) -> str:
        return _("Yes") if value else _("No")

    window_source = source("window", spec.window)
    window = spec.known_window
    if window != spec.stated_window:
        window_source = _("The server cut a request to this size")
    elif not window and spec.endpoint.preset.hosted:
        window = spec.listed_window()
        window_source = _("Chatsite's list of known models") if window else ""
    elif not window:
        window = assumed_window(spec)
    tools_source = source("has_tools", spec.tools_allowed)
    if spec.tools_allowed is None and spec.known.refused_tools:
        tools_source = _("The server refused a request with tools")
    images_source = source("sees_images", spec.sees_images)
    abilities = [
        Ability(_("Window"), f"{window:,}" if window else _("Unknown"), window_source),
        Ability(_("Tools"), yes_or_no(spec.has_tools), tools_source),
        Ability(_("Images"), yes_or_no(spec.modalities.images), images_source),
    ]
    if prices := spec.prices:
        text = _("$%(input)s in, $%(cached)s cached, $%(output)s out, for a million tokens") % {
            "input": f"{prices.input.normalize():f}",
            "cached": f"{prices.cached_input.normalize():f}",
            "output": f"{prices.output.normalize():f}",
        }
        abilities.append(Ability(_("Prices"), text, source("prices", spec.typed_prices)))
    if spec.known.rates.by_script.get("hebrew", 1) != 1:
        tokens = spec.known.rates.by_script["hebrew"] * token_count.estimate("א" * 100) / 100
        label = _("Tokens for a Hebrew letter")
        abilities.append(Ability(label, f"{tokens:.2f}", _("Measured in earlier requests")))
    return abilities
