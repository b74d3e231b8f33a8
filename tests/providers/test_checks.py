"""`check_models` tries a model as a conversation would, and says what works."""

import asyncio
import re

import pytest

from conversations.checks import check_model, probes
from conversations.models import Conversation, Expense, ProviderKind, Turn
from conversations.providers.endpoint import Endpoint
from conversations.providers.spec import ModelSpec
from tests.support.clients import PROTOCOLS
from tests.support.provider import Call, Reply, Think, Wait
from tests.support.provider.responses import KEY
from tests.support.server import run

pytestmark = pytest.mark.any_database


def able_model(request):
    """Answers each probe from what the request holds, as a model that works would."""
    last = request.items[-1]
    if request.purpose == "summary":
        return Reply("The user's parcel is in Haifa.")
    if request.files:
        return Reply("Green.")
    if last.kind == "result":
        return Reply(re.search(r"\d+", last.text)[0])
    if last.text == probes.TOOL_QUESTION:
        return Reply(Think("I need the tool."), Call("find_parcel"))
    if last.text == probes.CITY_QUESTION:
        return Reply("Haifa" if "Haifa" in request.text else "I cannot tell.")
    if last.text == probes.NUMBER_QUESTION:
        return Reply(request.said[-2])
    return Reply("Here: ", last.text)


def findings_of(provider, key=KEY, **abilities):
    endpoint = Endpoint(ProviderKind.COMPATIBLE, f"{provider.url}/v1", key)
    spec = ModelSpec("local:probed", endpoint, window=8_000, **abilities)

    async def collect():
        async with asyncio.timeout(60):
            return {finding.probe: finding async for finding in check_model(spec)}

    return run(collect())


def results_of(findings):
    return [finding.result for finding in findings.values()]


def test_the_command_tries_each_protocol_and_stores_nothing(server, provider):
    provider.respond = able_model
    tables = (Conversation, Turn, Expense)
    before = [table.objects.count() for table in tables]
    done = server.manage("check_models", *(f"--model={key}" for key in PROTOCOLS), COLUMNS="200")

    assert done.returncode == 0, done.stdout + done.stderr
    # The local model is not known to see images, so one of its seven probes is skipped.
    assert done.stdout.count("Works") == 7 * len(PROTOCOLS) - 1
    assert "$0.0" in done.stdout
    assert [table.objects.count() for table in tables] == before


def test_the_command_fails_with_the_providers_words_as_plain_text(server, provider):
    complaint = {"error": {"message": "No [bold]way[/bold] \x1b[2J today"}}
    provider.respond = lambda request: Reply(error=(400, complaint))
    done = server.manage_forked("check_models", "--model=local:small", COLUMNS="300")

    assert done.returncode == 1
    assert "No [bold]way[/bold]" in done.stdout
    assert "\x1b" not in done.stdout
    assert "local:small" in done.stderr


def test_the_command_names_the_connected_models_when_given_an_unknown_one(server):
    done = server.manage_forked("check_models", "--model=nowhere:x")
    assert done.returncode == 1
    assert "Connected models:" in done.stderr
    assert "local:small" in done.stderr


def test_the_tool_call_is_sent_again_only_while_tool_history_is_on(database, provider):
    provider.respond = able_model
    assert results_of(findings_of(provider, sees_images=True)) == ["works"] * 7
    kinds = {request.items[-1].text: request.kinds for request in provider.requests()}
    assert "result" in kinds[probes.CITY_QUESTION]
    assert "result" not in kinds[probes.NUMBER_QUESTION]


def test_a_server_that_throws_tools_and_images_away_fails(database, provider):
    provider.respond = lambda request: Reply("I see nothing.")
    findings = findings_of(provider, sees_images=True)
    assert findings["A streamed reply"].result == "works"
    assert "did not call the tool" in findings["A tool call"].detail
    assert findings["The turn after a tool call"].result == "skipped"
    assert findings["An image"].result == "failed"
    assert "I see nothing." in findings["An image"].detail


def test_what_a_model_is_known_to_lack_is_skipped(database, provider):
    provider.respond = able_model
    findings = findings_of(provider, tools_allowed=False)
    assert results_of(findings) == ["works", "works", *["skipped"] * 4, "works"]
    assert not any(request.tools for request in provider.received)


def test_a_wrong_key_is_tried_once_and_never_shown(database, provider):
    findings = findings_of(provider, key="wrong-key-123456")
    assert results_of(findings) == ["failed", *["skipped"] * 6]
    assert "wrong-key-123456" not in findings["A streamed reply"].detail
    assert len(provider.received) == 1


def test_a_model_that_runs_on_is_stopped(database, provider):
    provider.respond = able_model
    provider.script(Reply(*["Hello again. " * 10] * 20, Wait(), gap=0.03))
    assert findings_of(provider)["A streamed reply"].result == "works"
    assert provider.requests()[0].hung_up.wait(10)
