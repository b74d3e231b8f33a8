"""What an earlier release stored opens whole. `tests/releases/` has a sample of each."""

import json
import zipfile
from pathlib import Path

import pytest
from django.conf import settings

from tests.support.clients import Api, Chat
from tests.support.exports import counts, import_path
from tests.support.learning import all_notes
from tests.support.old_database import recreate_in_postgresql
from tests.support.provider.responses import KEY

SAMPLES = sorted(Path(__file__).with_name("releases").glob("*.zip"))


@pytest.fixture(params=SAMPLES, ids=lambda path: path.stem)
def expected(request, tmp_path):
    zipfile.ZipFile(request.param).extractall(tmp_path)
    return json.loads((tmp_path / "expected.json").read_text())


def holds(now, then):
    """Later releases may add fields."""
    if isinstance(then, dict):
        return all(holds(now[name], value) for name, value in then.items())
    if isinstance(then, list):
        return len(now) == len(then) and all(map(holds, now, then))
    return now == then


# On PostgreSQL, the oldest sample goes through every migration, and a recent one has every table.
@pytest.mark.parametrize(
    "expected",
    [SAMPLES[0], SAMPLES[-2]] if settings.POSTGRES else SAMPLES,
    ids=lambda path: path.stem,
    indirect=True,
)
@pytest.mark.both_databases
def test_its_data_folder_opens_and_every_conversation_goes_on(expected, fresh_server, provider):
    if settings.POSTGRES:
        recreate_in_postgresql(fresh_server)
    api = Api(fresh_server.start(), expected["token"])
    assert api.notes() == expected["notes"]
    if "all_notes" in expected:
        assert all_notes(api) == expected["all_notes"]
    assert "a.txt" in [hit["file_name"] for hit in api.search("nests")]
    for id, messages in expected["messages"].items():
        chat = Chat(api, id)
        assert holds(chat.messages(), messages)
        [asked] = [one for one in messages if one["content"] == "Time?"]
        assert chat.get(f"/turns/{asked['turn_id']}/context")["reported"]
        assert chat.say("What about the heron?")[-1]["status"] == "done"
        for carried in ("Remember: CODE1", "I keep bees", "Use metric units", "nests in May"):
            assert carried in provider.last.text
        assert ("call" in provider.last.kinds, "is unreadable" in fresh_server.output) == (
            True,
            False,
        )
    if "project" in expected:
        api.chat(project=expected["project"]).say("Hello")
        for carried in ("Answer as a surveyor.", "The wall is long.", "The client is Acme"):
            assert carried in provider.last.text
        [share] = Chat(api, next(iter(expected["messages"]))).get("/shares")["items"]
        assert share["url"].endswith(expected["share"])
    assert api.get("/settings").json()["storage_limit_mb"] == expected.get("storage_limit_mb")
    # An upgrade leaves fetching off on a site that was in use before it could fetch.
    models = {model["id"]: model for model in api.get("/models").json()["items"]}
    assert models["local:small"]["can_use_web"] == expected.get("allows_fetching", False)
    read_key = "print(Provider.objects.get().read_key())"
    assert KEY in fresh_server.manage_forked("shell", "--command", read_key).stdout


def test_its_export_imports(expected, api, tmp_path):
    assert counts(import_path(api.user, tmp_path / "export.zip")) == (
        len(expected["messages"]) + len(expected.get("learned_from", [])),
        0,
        0,
    )
    if "all_notes" in expected:
        assert all_notes(api) == expected["all_notes"]
    for id, messages in expected["messages"].items():
        assert Chat(api, id).contents() == [one["content"] for one in messages]
