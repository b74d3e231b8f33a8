"""The names that scripts, operators' files and stored data rely on."""

import argparse
import json
import re
from importlib import import_module

import pytest
from django.apps import apps
from django.core.management import get_commands, load_command_class
from django.urls import URLResolver, get_resolver

from conversations import consumers, prompts, values
from conversations.models import Turn
from conversations.providers.presets import PRESETS
from tests.support.clients import PROTOCOLS
from tests.support.conversations import lived_in
from tests.support.editor import Editor
from tests.support.server import ROOT
from tests.support.snapshots import as_line, assert_only_additions, facts_in, shape_of

pytestmark = [pytest.mark.any_database, pytest.mark.quick]

OUR_APPS = ("chatsite", "conversations", "memory")


def test_commands_keep_their_arguments():
    facts = []
    for name, app in get_commands().items():
        if app not in OUR_APPS:
            continue
        facts.append(name)
        required = []
        for action in load_command_class(app, name).create_parser("chatsite", name)._actions:
            if action.help == argparse.SUPPRESS:
                continue
            spellings = action.option_strings or [action.dest.upper()]
            kind = "switch" if action.nargs == 0 else f"default {action.default!r}"
            facts += [f"{name} {spelling}: {kind}" for spelling in spellings]
            if action.required:
                required.append(spellings[0])
        # They are one fact, so that a new required argument changes it.
        facts.append(f"{name} requires {required}")
    assert_only_additions("commands", facts)


def routes_in(resolver, prefix="", namespace=""):
    for pattern in resolver.url_patterns:
        route = prefix + str(pattern.pattern)
        if isinstance(pattern, URLResolver):
            inner = f"{pattern.namespace}:" if pattern.namespace else namespace
            yield from routes_in(pattern, route, inner)
        elif pattern.name == "app_list":
            # The admin has one pattern for all the apps' pages, which a new app changes.
            for label in re.search(r"<app_label>(.+)\)", route)[1].split("|"):
                yield f"/{prefix}{label}/ is named {namespace}{pattern.name}"
        else:
            yield f"/{route}"
            if pattern.name:
                yield f"/{route} is named {namespace}{pattern.name}"


def test_routes_keep_their_paths_and_names():
    assert_only_additions("routes", routes_in(get_resolver()))


def test_models_keep_their_modules_and_fields():
    facts = []
    for app in ("conversations", "memory"):
        module = import_module(f"{app}.models")
        for model in apps.get_app_config(app).get_models():
            assert getattr(module, model.__name__) is model
            facts += [f"{model._meta.label}.{field.name}" for field in model._meta.get_fields()]
    assert_only_additions("models", facts)


def test_settings_are_still_read():
    code = (ROOT / "chatsite" / "settings.py").read_text("utf-8")
    names = re.findall(r'\(\s*"([A-Z]+(?:_[A-Z]+)+)"\s*(?:\)|, least)', code)
    for preset in PRESETS.values():
        names += filter(None, [preset.url_variable, *preset.key_variables])
    assert_only_additions("settings", names)


@pytest.mark.parametrize(
    "name",
    [
        "chatsite.settings:DATABASES",
        "chatsite.asgi:application",
        "chatsite.urls:urlpatterns",
        "chatsite.cli:main",
        "chatsite.middleware:finish_responses",
        "chatsite.proxies:client_address",
        "chatsite.postgresql.base:DatabaseWrapper",
        "chatsite.sqlite.base:DatabaseWrapper",
        "conversations.models.conversation:new_uid",
    ],
)
def test_what_operators_and_migrations_import_is_there(name):
    module, attribute = name.split(":")
    assert hasattr(import_module(module), attribute)


def test_the_agents_tools_keep_their_names_and_parameters(chat, provider):
    chat.say("Hello")
    functions = [tool["function"] for tool in provider.last.body["tools"]]
    tools = {function["name"]: function["parameters"] for function in functions}
    assert_only_additions("tools", (as_line(*fact) for fact in facts_in(tools)))


def test_the_editors_tools_keep_their_names_and_parameters(api):
    facts = []
    for tool in Editor(api).tools():
        parameters = tool.input_schema["properties"]
        facts += [f"{tool.name} {name}: {parameters[name]['type']}" for name in parameters]
        facts.append(f"{tool.name} requires {tool.input_schema.get('required', [])}")
    assert_only_additions("mcp-tools", facts)


def test_stored_json_keeps_its_fields(api, provider):
    chat = lived_in(api, provider, PROTOCOLS[0])
    turn_id = chat.say("Where does the heron nest?")[-1]["turn_id"]
    variant_id = chat.run(f"/turns/{turn_id}/compare", variants=[{}, {}])[0]["id"]
    turn = Turn.objects.get(id=variant_id)
    facts = [*shape_of(turn.manifest, "manifest"), *shape_of(turn.variant, "variant")]
    assert_only_additions("stored-json", facts)


def test_stored_texts_and_close_codes_stay_the_same():
    fixed = {
        "continue": prompts.CONTINUE,
        "denied result": values.DENIED_RESULT,
        "signed out": consumers.SIGNED_OUT,
        "conversation gone": consumers.GONE,
        "server error": consumers.BROKEN,
    }
    assert_only_additions("values", (f"{name} = {json.dumps(v)}" for name, v in fixed.items()))
