"""Switching search by meaning on and off, with a model hub that fails and with the real model."""

import html
import re
import shutil
import signal
from contextlib import closing, suppress

import psutil
import pytest

from conversations.exceptions import Invalid
from conversations.providers import embeddings
from conversations.providers.encoder import files
from conversations.services import search_by_meaning
from tests.support.clients import Visitor, load_turns
from tests.support.model_hub import ModelHub
from tests.support.provider import Call, Reply
from tests.support.server import eventually, run

PAGE = "/settings/search"


def state_of(client):
    return client.get(client.base_url.join("/api/search/status")).json()["state"]


def text_of(response):
    return html.unescape(" ".join(response.text.split()))


def children_of(server, module):
    children = []
    for child in server.workers:
        # A child may end between being listed and being asked for its command.
        with suppress(psutil.NoSuchProcess):
            if f"encoder.{module}" in " ".join(child.cmdline()):
                children.append(child)
    return children


@pytest.fixture
def hub(by_meaning, tmp_path):
    """A hub with the real tokenizer, and no weights until a test writes some."""
    folder = tmp_path / ("0" * 40)
    folder.mkdir()
    shutil.copy(files.model_folder() / files.TOKENIZER.name, folder)
    with closing(ModelHub(files.HUB_ID, folder)) as hub:
        hub.environment = {
            "HF_ENDPOINT": hub.url,
            "HF_HUB_CACHE": str(tmp_path / "hub"),
            "HF_ASSETS_CACHE": str(tmp_path / "assets"),
        }
        yield hub


@pytest.mark.any_database
def test_each_failed_download_is_explained_and_can_be_retried(hub, migrated_server, tmp_path):
    migrated_server.environment |= hub.environment
    link = re.search(r"http://\S+/setup/\S+", migrated_server.start().output)[0]
    owner = Visitor(migrated_server)
    offer = text_of(owner.get(link))
    assert "476 MB" in offer
    assert re.search(r'name="search_by_meaning"[^>]* checked', offer)
    passwords = {"password1": "a long phrase", "password2": "a long phrase"}
    owner.submit(link, username="owner", search_by_meaning="on", **passwords)

    def failure():
        eventually(lambda: state_of(owner) == "failed", 60)
        return text_of(owner.get(PAGE))

    page = failure()
    assert "could not be downloaded" in page
    assert "404 Not Found" in page
    assert "Search by meaning has failed" in owner.get("/search?q=anything").text

    (hub.folder / files.WEIGHTS.name).write_bytes(bytes(50_000_000))
    hub.hangs_up = True
    owner.submit(PAGE, action="retry")
    assert "keeps being cut off" in failure()

    hub.hangs_up = False
    owner.submit(PAGE, action="retry")
    eventually(lambda: re.search(r"Downloading the model: [3-9]%", owner.get(PAGE).text), 60)
    assert "is being installed" in owner.get("/search?q=anything").text
    owner.submit(PAGE, action="off")
    eventually(lambda: not children_of(migrated_server, "convert"))

    hub.send_the_rest.set()
    owner.submit(PAGE, action="on")
    assert "was damaged" in failure()
    left = [path for path in tmp_path.glob("assets/**/*") if path.stat().st_size > 10_000_000]
    assert left == []
    assert "Traceback" not in migrated_server.output


@pytest.mark.both_databases
def test_the_switch_starts_and_stops_the_real_model(by_meaning, own_api, provider):
    api = own_api(admin=True, HF_HUB_OFFLINE="1")
    admin = Visitor(api.server, api.user)
    assert state_of(api) == "off"
    assert admin.get("/admin/conversations/searchbymeaning/").url.path == PAGE

    api.chat().say("My dog is ill, so I took him to the vet")
    assert api.search("הכלב חולה") == []

    admin.submit(PAGE, action="on")
    [first] = eventually(lambda: children_of(api.server, "worker"))
    eventually(lambda: state_of(api) == "ready", 60)
    assert "My dog" in eventually(lambda: api.search("הכלב חולה"))[0]["snippet"]
    api.patch("/settings", json={"recall_everywhere": True, "share_local": True})

    def sent_with_a_question():
        api.chat().say("לאן לקחתי את הכלב החולה שלי?")
        return provider.last.text

    # A reply goes by words if the machine is busy.
    eventually(lambda: "My dog" in sent_with_a_question())

    first.suspend()
    try:
        search = Call("search_conversations", {"query": "vet"})
        provider.script(Reply(search), Reply(search), Reply("Found"))
        waits_before = api.server.output.count("no embedding within")
        assert api.chat().say("Find it")[-1]["status"] == "done"
        assert "My dog" in provider.last.text
        # A model that does not answer is waited for once, and not again for each search.
        assert api.server.output.count("no embedding within") == waits_before + 1
    finally:
        first.resume()

    admin.submit(PAGE, action="off")
    eventually(lambda: not first.is_running())
    admin.submit(PAGE, action="on")
    [second] = eventually(lambda: children_of(api.server, "worker"))
    api.server.stop(signal.SIGKILL)
    eventually(lambda: not second.is_running() or second.status() == psutil.STATUS_ZOMBIE)


@pytest.mark.any_database
def test_a_damaged_copy_is_reported_and_retry_replaces_it(by_meaning, hub, chat, own_api, tmp_path):
    load_turns(chat, [("This waits to be embedded", "That fails too, for the same reason")])
    damaged = tmp_path / "assets/chatsite" / files.model_folder().name
    damaged.mkdir(parents=True)
    api = own_api(admin=True, **by_meaning, **hub.environment)
    admin = Visitor(api.server, api.user)
    eventually(lambda: state_of(api) == "failed")
    page = text_of(admin.get(PAGE))
    assert "could not be loaded" in page
    assert "CHATSITE_EMBEDDING_MODEL is set" in page
    assert admin.submit(PAGE, action="off").status_code == 422

    admin.submit(PAGE, action="retry")
    assert not damaged.exists()
    eventually(lambda: "could not be downloaded" in admin.get(PAGE).text)


@pytest.mark.both_databases
def test_progress_counts_only_the_users_own_passages(by_meaning, settings, chat, api, stranger):
    load_turns(chat, [("Hello", "Hi")] * 20)
    settings.CHATSITE_EMBEDDING_MODEL = by_meaning["CHATSITE_EMBEDDING_MODEL"]
    status = search_by_meaning.status_for(api.user.id)
    assert status.state == "embedding"
    assert status.done == 0
    assert status.total >= 40
    assert search_by_meaning.state_for(api.user.id) == "embedding"
    assert search_by_meaning.status_for(stranger.user.id).total == 0
    assert search_by_meaning.state_for(stranger.user.id) == "ready"


def test_a_platform_without_the_libraries_searches_by_words(database, settings, monkeypatch):
    monkeypatch.setattr(files, "is_supported", lambda: False)
    monkeypatch.setattr(embeddings, "_has_semantic_extra", lambda: False)
    with pytest.raises(Invalid, match="cannot run"):
        search_by_meaning.switch(on=True)

    settings.CHATSITE_EMBEDDING_MODEL = files.KEY
    embeddings.require_embedding_support(embeddings.chosen_model())
    run(embeddings.prepare())
    assert run(embeddings.ready_model()) is None
    assert search_by_meaning.site_status().state == "unsupported"
