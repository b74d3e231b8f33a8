"""The pages on which an administrator adds, edits, tests and removes connections to models."""

import json
from collections.abc import AsyncGenerator
from typing import Any

from django.conf import settings
from django.contrib.auth.decorators import login_required, permission_required
from django.db import IntegrityError, transaction
from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.shortcuts import redirect, render
from django.template.loader import render_to_string
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_POST

from conversations import checks
from conversations.exceptions import Invalid, ServiceError
from conversations.forms import MAX_MODELS, ConnectForm, version_of
from conversations.models import ChatModel, Provider, ProviderKind
from conversations.providers import abilities
from conversations.providers.catalog import Catalog, builtin_is_installed
from conversations.providers.endpoint import endpoint_from_environment, endpoint_of
from conversations.providers.failures import ModelFailure
from conversations.providers.spec import ModelSpec
from conversations.rendering.findings import finding_html, findings_with_progress
from conversations.rendering.ndjson import ndjson_response
from conversations.runtime.threads import in_page_thread, in_thread
from conversations.services import connections as connection_service
from conversations.views.decorators import logged_in

_PERMISSIONS = [
    "conversations.add_provider",
    "conversations.add_chatmodel",
    "conversations.change_provider",
    "conversations.change_chatmodel",
]


@logged_in(*_PERMISSIONS)
@never_cache
async def page(request: HttpRequest, provider_id: int | None = None) -> HttpResponse:
    """Show the connections and the form for a new one, or one connection's form. POST saves."""
    if request.method != "POST":
        return await in_page_thread(_render_page, request, provider_id)
    try:
        form = await in_thread(_valid_form, request)
        if spec := await in_thread(form.spec_to_check):
            await connection_service.check_server(spec)
        await in_thread(_save, request)
    except (ServiceError, ModelFailure) as error:
        return _error_response(error)
    if form.is_single_model or form.cleaned_data["default_model"]:
        return redirect("home")
    return redirect("connect")


def _save(request: HttpRequest) -> None:
    """Validate the form again and save it. Another tab may have saved during the check."""
    try:
        with transaction.atomic():
            _valid_form(request).connect()
    except IntegrityError as error:
        raise Invalid(_("Another connection was saved at the same moment. Try again.")) from error


def _render_page(request: HttpRequest, provider_id: int | None) -> HttpResponse:
    catalog = Catalog.load()
    default = catalog.get("")
    context: dict[str, Any] = {
        "default": default,
        "fixed_model": settings.CHATSITE_MODEL,
        "max_models": MAX_MODELS,
    }
    if provider_id is None:
        context |= {
            "connections": _connections(catalog),
            "warnings": [
                effect
                for model in ChatModel.objects.filter(enabled=False).select_related("provider")
                for effect in connection_service.effects_of_withdrawing(model)
            ],
            "choices": [_choice(kind) for kind in ProviderKind if _is_offered(kind)],
            # The first model to be connected, apart from the starter, is proposed as the default.
            "proposes_default": default is None or default.is_builtin,
        }
        return render(request, "connect/list.html", context)
    provider = Provider.objects.filter(id=provider_id).first()
    if provider is None:
        return redirect("connect")
    context |= {
        "provider": provider,
        "choice": _choice(ProviderKind(provider.kind)),
        "version": version_of(provider),
        "ticked": provider.chat_models.filter(enabled=True).values("name"),
        "conversation_count": connection_service.count_conversations(provider),
    }
    return render(request, "connect/edit.html", context)


def _connections(catalog: Catalog) -> list[dict[str, Any]]:
    """Return the stored connections, and then those that only the environment sets up."""
    stored = {provider.prefix: provider for provider in Provider.objects.all()}
    endpoints = {prefix: endpoint_of(provider) for prefix, provider in stored.items()}
    return [
        {
            "provider": stored.get(prefix),
            "name": str(stored.get(prefix, endpoint.kind.label)),
            "kind": endpoint.kind.label,
            # An address in the environment may hold a password, so it is not shown.
            "address": stored[prefix].base_url if prefix in stored else "",
            "is_at_usual_address": endpoint.base_url == endpoint.preset.usual_url,
            "is_local": endpoint.is_local,
            "models": [
                spec for key, spec in catalog.listed.items() if key.startswith(f"{prefix}:")
            ],
        }
        for prefix, endpoint in (endpoints | catalog.open_endpoints).items()
        if prefix in stored or _is_offered(endpoint.kind)
    ]


def _is_offered(kind: ProviderKind) -> bool:
    if kind == ProviderKind.BUILTIN:
        return builtin_is_installed()
    # This second way to reach OpenAI is rarely wanted, so only the admin offers it.
    return kind != ProviderKind.OPENAI_CHAT


def _choice(kind: ProviderKind) -> dict[str, Any]:
    """Return what the form needs to know about a kind of provider.

    Its sort says which fields it needs. For example, a `hosted` kind needs no address.
    """
    usual = endpoint_from_environment(kind)
    example_address = usual.preset.usual_url
    if kind == ProviderKind.BUILTIN:
        sort = "builtin"
    elif kind == ProviderKind.AZURE:
        sort = "azure"
        example_address = "https://RESOURCE.openai.azure.com/openai/v1"
    elif usual.preset.hosted:
        sort = "hosted"
    else:
        sort = "server"
    return {
        "kind": kind,
        "sort": sort,
        "preset": usual.preset,
        "example_address": example_address,
        "has_key": bool(usual.key),
    }


@login_required
@permission_required([*_PERMISSIONS, "conversations.delete_provider"], raise_exception=True)
def remove(request: HttpRequest, provider_id: int) -> HttpResponse:
    """Say what removing a connection would do or, on POST, remove it."""
    provider = Provider.objects.filter(id=provider_id).first()
    if provider is None:
        return redirect("connect")
    obstacle = connection_service.obstacle_to_removing(provider)
    if request.method == "POST" and not obstacle:
        connection_service.remove(provider)
        return redirect("connect")
    context = {
        "provider": provider,
        "obstacle": obstacle,
        "conversation_count": connection_service.count_conversations(provider),
        "has_default": Catalog.load().default_key.startswith(f"{provider.prefix}:"),
    }
    return render(request, "connect/remove.html", context, status=409 if obstacle else 200)


@require_POST
@logged_in(*_PERMISSIONS)
async def models(request: HttpRequest) -> HttpResponse:
    """Return the names of the models that the form's server offers, or with `?html` their rows."""
    try:
        form = await in_thread(_valid_form, request)
        offered = await abilities.refresh(form.endpoint())
    except (ServiceError, ModelFailure) as error:
        return _error_response(error)
    if "html" in request.GET:
        context = {"offered": offered}
        return HttpResponse(await in_page_thread(render_to_string, "connect/models.html", context))
    return JsonResponse({"items": [model.name for model in offered]})


@require_POST
@logged_in(*_PERMISSIONS)
async def test(request: HttpRequest) -> HttpResponseBase:
    """Try the model in the form, and stream the progress, each finding and then the outcome."""
    try:
        form = await in_thread(_valid_form, request)
        spec = await in_thread(form.spec)
    except ServiceError as error:
        return _error_response(error)
    return ndjson_response(json.dumps(step) async for step in _steps_of_test(spec))


async def _steps_of_test(spec: ModelSpec) -> AsyncGenerator[dict[str, str]]:
    findings = []
    async for step in findings_with_progress(spec):
        if isinstance(step, str):
            yield {"type": "progress", "content": step}
            continue
        yield {"type": "finding", "content": step.probe, "html": finding_html(step)}
        findings.append(step)
    failed = [finding.probe for finding in findings if finding.result == checks.Result.FAILED]
    first = findings[0]
    if first.result == checks.Result.FAILED:
        yield {"type": "error", "content": first.detail}
    elif failed:
        text = _("The model answers, so you can connect it. These checks failed: %(probes)s.")
        yield {"type": "error", "content": text % {"probes": "; ".join(failed)}}
    else:
        yield {"type": "text", "content": _("It works.")}


def _valid_form(request: HttpRequest) -> ConnectForm:
    """Return the validated form, or raise Invalid with all of its errors."""
    form = ConnectForm(request.POST)
    if not form.is_valid():
        raise Invalid(" ".join(str(text) for texts in form.errors.values() for text in texts))
    return form


def _error_response(error: Exception) -> JsonResponse:
    return JsonResponse({"detail": str(error)}, status=422)
