"""Records what this version stores, for later ones to open: `python -m tests.releases.make NAME`.

Make one whenever the schema or the export format changes. Never change or remove an old one.
"""

import json
import sys
import tempfile
import zipfile
from pathlib import Path

import benchmarks  # noqa: F401 - it sets Django up
from benchmarks.site import running_site
from conversations.models import Preferences, Provider, SavedPrompt
from tests.samples import sample
from tests.support.clients import PROTOCOLS
from tests.support.conversations import lived_in
from tests.support.learning import all_notes, extract_with, teach, turn_on
from tests.support.projects import Project
from tests.support.provider.responses import KEY


def main(name):
    with running_site() as (api, provider), tempfile.TemporaryDirectory() as scratch:
        stored = Provider(kind="local", prefix="kept", base_url="http://127.0.0.1:1/v1")
        stored.set_key(KEY)
        stored.save()
        chats = [lived_in(api, provider, model) for model in PROTOCOLS]
        chats[0].say("And this?", attachments=[api.attach("sales.xlsx", sample("sales.xlsx"))])
        extract_with(provider)
        turn_on(api)
        learned_from = [teach(api, "I live in Tel Aviv."), teach(api, "I moved to Haifa.")]
        api.patch("/settings", json={"learn": False}).raise_for_status()
        project = Project(api, instructions="Answer as a surveyor.")
        project.add_file("plan.txt", "The wall is long.")
        project.add_note("The client is Acme")
        SavedPrompt.objects.create(owner=api.user, name="review", text="Review this:")
        Preferences.objects.filter(owner=api.user).update(
            concurrent_turn_limit=5, storage_limit_mb=100
        )
        expected = {
            "storage_limit_mb": 100,
            "project": project.id,
            "share": "/s/" + chats[0].post("/shares").json()["url"].rpartition("/")[2],
            "token": api.token,
            "notes": api.notes(),
            "allows_fetching": True,
            "learned_from": [chat.id for chat in learned_from],
            "all_notes": all_notes(api),
            "messages": {chat.id: chat.messages() for chat in chats},
        }
        api.server.manage("backup", scratch).check_returncode()
        with zipfile.ZipFile(
            Path(__file__).with_name(f"{name}.zip"), "x", zipfile.ZIP_LZMA
        ) as packed:
            packed.writestr("expected.json", json.dumps(expected))
            packed.writestr("export.zip", api.get("/export").content)
            for path in filter(Path.is_file, Path(scratch).rglob("*")):
                packed.write(path, Path("data", path.relative_to(scratch)))


if __name__ == "__main__":
    main(sys.argv[1])
