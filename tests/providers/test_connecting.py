"""Connecting a server adds it. It never sends an existing conversation somewhere else."""

import json
from contextlib import closing

import pytest
from django.core.exceptions import ValidationError

from conversations.forms import ConnectForm, version_of
from conversations.models import ChatModel, ModelRecord, Provider
from conversations.providers.catalog import unused_prefix
from conversations.providers.endpoint import endpoint_from_environment, endpoint_of
from conversations.providers.headers import parse_headers
from conversations.providers.presets import ProviderKind
from tests.support.clients import Visitor
from tests.support.provider import Reply, ScriptedProvider
from tests.support.provider.responses import KEY


@pytest.fixture
def second_provider():
    with closing(ScriptedProvider()) as provider:
        yield provider


def connect(api, provider, kind="llamacpp", **fields):
    """Fills in the connect page, and returns the name of the model that it added."""
    before = {model["id"] for model in api.get("/models").json()["items"]}
    form = {"kind": kind, "base_url": provider.url, "key": KEY, "name": "small", **fields}
    Visitor(api.server, api.user).submit("/connect", **form).raise_for_status()
    [added] = {model["id"] for model in api.get("/models").json()["items"]} - before
    return added


def test_a_second_server_of_one_kind_is_added_beside_the_first(stranger, provider, second_provider):
    chat = stranger.chat(model=connect(stranger, provider))
    chat.say("My secret")
    second_model = connect(stranger, second_provider)

    assert chat.say("Go on")[-1]["status"] == "done"
    assert second_provider.received == []
    stranger.chat(model=second_model).say("Hello")
    assert second_provider.last.said == ["Hello"]
    labels = [model["label"] for model in stranger.get("/models").json()["items"]]
    assert "small (llamacpp-2)" in labels


def test_a_server_does_not_take_the_place_of_the_environments(stranger, second_provider):
    chat = stranger.chat(model="local:small")
    assert connect(stranger, second_provider, kind="local") == "local-2:small"
    assert chat.say("My secret")[-1]["status"] == "done"
    assert second_provider.received == []


def test_a_server_does_not_take_the_place_of_a_deleted_one(stranger, provider, second_provider):
    chat = stranger.chat(model=connect(stranger, provider))
    Provider.objects.all().delete()
    connect(stranger, second_provider)
    assert chat.say("My secret")[-1]["status"] == "failed"
    assert second_provider.received == []


def test_a_server_at_its_usual_address_does_not_take_the_place_of_a_deleted_one(stranger, provider):
    stranger.chat(model=connect(stranger, provider))
    Provider.objects.all().delete()
    assert unused_prefix(endpoint_from_environment(ProviderKind("llamacpp"))) == "llamacpp-2"


def test_the_same_server_again_gains_a_model_and_keeps_its_key(stranger, provider):
    connect(stranger, provider)
    model = connect(stranger, provider, base_url=f"{provider.url}/v1/", key="", name="large")
    assert model == "llamacpp:large"
    assert Provider.objects.get().read_key() == KEY


def test_a_conversation_that_followed_the_default_stays_on_its_server(
    own_api, provider, second_provider
):
    api = own_api(admin=True, CHATSITE_MODEL="")
    connect(api, provider)
    begun, not_begun = api.chat(), api.chat()
    begun.say("My secret")
    connect(api, provider, name="large")
    connect(api, second_provider)

    assert begun.say("Go on")[-1]["status"] == "done"
    not_begun.say("Hello")
    assert [request.said for request in second_provider.received] == [["Hello"]]


@pytest.fixture
def admin(stranger):
    return Visitor(stranger.server, stranger.user)


@pytest.fixture
def lab_form(provider):
    """What the page sends to add a connection."""
    server = {"kind": "llamacpp", "base_url": provider.url, "key": KEY, "connection_name": "Lab"}
    return {**server, "models": ["small", "large"], "default_model": ""}


def edit_form(lab_form, **changes):
    lab = Provider.objects.get()
    return {**lab_form, "connection": lab.id, "version": version_of(lab), "key": "", **changes}


@pytest.mark.both_databases
def test_several_models_are_added_once_and_the_default_changes_only_when_asked(admin, lab_form):
    for _twice in range(2):
        admin.submit("/connect", **lab_form).raise_for_status()
    assert ChatModel.objects.count() == 2
    assert not ChatModel.objects.filter(is_default=True).exists()
    admin.submit("/connect", **lab_form | {"default_model": "small"})
    assert ChatModel.objects.get(is_default=True).name == "small"


def test_two_models_of_one_name_are_told_apart(admin, stranger, lab_form):
    admin.submit("/connect", **lab_form)
    admin.submit("/connect", **lab_form | {"connection_name": "Cloud", "is_local": "false"})
    listed = {model["id"]: model for model in stranger.get("/models").json()["items"]}
    assert listed["llamacpp:small"]["connection"] == "Lab"
    assert listed["llamacpp:small"]["local"] is True
    assert listed["llamacpp-2:small"]["local"] is False

    chat = stranger.chat()
    variants = [{"model": "llamacpp:small"}, {"model": "llamacpp-2:small"}]
    turn_id = chat.say("Hello")[-1]["turn_id"]
    comparison = chat.run(f"/turns/{turn_id}/compare", variants=variants)[0]["id"]
    columns = admin.get(f"/c/{chat.id}/comparison/{comparison}").text
    assert columns.index("<bdi>Lab</bdi>") < columns.index("<bdi>Cloud</bdi>")


def test_adding_does_not_replace_the_key_of_a_connection(admin, lab_form):
    admin.submit("/connect", **lab_form)
    assert "with another key" in admin.submit("/connect", **lab_form | {"key": "other"}).text
    assert Provider.objects.get().read_key() == KEY


def test_a_gateway_with_no_list_of_models_is_checked_by_a_reply(admin, lab_form, provider):
    # The scripted provider fails to list these.
    provider.models = None
    admin.submit("/connect", **lab_form).raise_for_status()
    assert provider.last.model == "small"


def test_a_provider_with_hundreds_of_models_can_be_saved_in_the_admin(admin, lab_form):
    admin.submit("/connect", **lab_form | {"models": [f"model-{n}" for n in range(300)]})
    lab = Provider.objects.get()
    fields = {"kind": lab.kind, "base_url": lab.base_url, "name": "Renamed"}
    admin.submit(f"/admin/conversations/provider/{lab.id}/change/", **fields)
    assert Provider.objects.get().name == "Renamed"


@pytest.mark.both_databases
def test_a_server_that_does_not_answer_is_not_connected(admin, lab_form):
    with closing(ScriptedProvider()) as stopped:
        address = stopped.url
    assert admin.submit("/connect", **lab_form | {"base_url": address}).status_code == 422
    assert not Provider.objects.exists()


@pytest.mark.both_databases
def test_secrets_are_never_shown_nor_sent_to_a_changed_address(admin, lab_form, second_provider):
    admin.submit("/connect", **lab_form, headers="X-Team: heron-secret")
    moved = edit_form(lab_form, base_url=second_provider.url)
    assert "Enter the key again" in admin.submit("/connect", **moved).text
    assert "Enter the headers again" in admin.submit("/connect", **moved | {"key": KEY}).text

    lab = Provider.objects.get()
    assert lab.read_headers() == {"X-Team": "heron-secret"}
    in_admin = f"/admin/conversations/provider/{lab.id}/change/"
    pages = [admin.get(path).text for path in (f"/connect/{lab.id}", in_admin)]
    for page in pages:
        assert "conversations will be sent to the new address" in page
    refused = admin.submit(in_admin, kind="nonsense", headers="X-Team: heron-secret")
    assert "heron-secret" not in "".join([*pages, refused.text, admin.get("/connect").text])

    admin.submit("/connect", **moved | {"key": KEY, "forget_headers": "on"}).raise_for_status()
    assert Provider.objects.get().base_url == f"{second_provider.url}/v1"
    assert Provider.objects.get().read_headers() == {}


@pytest.mark.both_databases
def test_a_form_from_a_second_tab_does_not_undo_a_change(admin, lab_form):
    admin.submit("/connect", **lab_form)
    stale = edit_form(lab_form)
    admin.submit("/connect", **edit_form(lab_form, models=["small"]))
    assert "has changed since" in admin.submit("/connect", **stale).text
    assert not ChatModel.objects.get(name="large").enabled
    removal = f"/connect/{Provider.objects.get().id}/remove"
    for _twice in range(2):
        assert admin.submit(removal).url.path == "/connect"
    assert "has been removed" in admin.submit("/connect", **stale).text


def test_the_test_button_streams_findings_and_saves_nothing(admin, lab_form, provider):
    provider.respond = lambda request: Reply(error="bad_key")
    response = admin.submit("/connect/test", form_page="/connect", **lab_form)
    steps = [json.loads(line) for line in response.text.splitlines()]
    findings = [step["html"] for step in steps if step["type"] == "finding"]
    assert "Failed" in findings[0]
    assert "Skipped" in findings[-1]
    assert steps[-1]["type"] == "error"
    assert "did not accept the API key" in steps[-1]["content"]
    assert not Provider.objects.exists()


def test_the_test_button_says_that_a_weak_model_can_still_be_connected(admin, lab_form):
    response = admin.submit("/connect/test", form_page="/connect", **lab_form)
    verdict = json.loads(response.text.splitlines()[-1])["content"]
    assert verdict.startswith("The model answers, so you can connect it.")
    assert "A tool call; " in verdict


@pytest.mark.both_databases
def test_the_admin_shows_abilities_and_findings(admin, lab_form):
    admin.submit("/connect", **lab_form)
    models = "/admin/conversations/chatmodel/"
    model_id = ChatModel.objects.get(name="small").id
    assert "100,000" in admin.get(f"{models}{model_id}/change/").text
    page = admin.submit(models, action="test", _selected_action=model_id).text
    assert "A streamed reply" in page
    assert page.rstrip().endswith("</html>")


@pytest.mark.parametrize(
    "line",
    [
        "secret",
        "X secret: a",
        "X-Secret:",
        "X-B: secret\rX-C: b",
        "X-B: secret סוד",
        "Host: secret",
        "x-a: secret",
    ],
)
def test_a_bad_header_is_refused_without_being_repeated(line):
    with pytest.raises(ValidationError, match="Line 2") as refusal:
        parse_headers(f"X-A: 1\r\n{line}")
    assert "secret" not in str(refusal.value).lower()


@pytest.mark.both_databases
def test_the_address_of_an_azure_resource_gains_its_path(server):
    form = ConnectForm({"kind": "azure", "base_url": "https://resource.test/", "key": "key"})
    assert form.is_valid()
    assert form.endpoint().base_url == "https://resource.test/openai/v1"


@pytest.mark.both_databases
def test_listing_models_forgets_a_cut_and_a_refusal_of_tools(admin, lab_form):
    admin.submit("/connect", **lab_form).raise_for_status()
    server = endpoint_of(Provider.objects.get()).digest
    learned = {"cut_at": 720, "refused_tools": True}
    record, _created = ModelRecord.objects.update_or_create(learned, server=server, name="small")
    admin.submit("/connect/models", **edit_form(lab_form)).raise_for_status()
    record.refresh_from_db()
    assert record.cut_at is None
    assert not record.refused_tools
