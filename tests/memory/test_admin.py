"""Notes in the admin: every state is shown, and quotations need the permission."""

import pytest
from django.contrib.admin.models import LogEntry
from django.contrib.auth.models import Permission
from django.urls import resolve

from conversations.models import LearningTask
from memory import notes, rejections
from memory.models import Note
from tests.support.clients import Visitor
from tests.support.learning import answer, extract_with, fact, teach, turn_on

NOTES = "/admin/memory/note/"
NO_WORDINGS = {"earlier-TOTAL_FORMS": 0, "earlier-INITIAL_FORMS": 0}


@pytest.fixture
def staff(new_user):
    user = new_user(is_staff=True)
    user.user_permissions.set(Permission.objects.filter(content_type__app_label="memory"))
    return user


@pytest.mark.both_databases
def test_quotations_need_the_permission_on_every_page(api, provider, staff):
    turn_on(api)
    extract_with(provider)
    teach(api, "I live in Haifa.")
    teach(api, "I left town for good.")
    # The model adds a number, so the sentence itself becomes the note.
    provider.script(answer(fact("Has 3 herons")), purpose="learning")
    teach(api, "I keep herons indoors.")
    home, ending, quoting = notes.in_any_state(api.user.id)
    visitor = Visitor(api.server, staff)

    def listed(**params):
        return visitor.get(NOTES, params={"owner__id__exact": api.user.id, **params})

    def everything():
        pages = [
            visitor.get(f"{NOTES}{note.id}/{page}/").raise_for_status()
            for note in (home, ending, quoting)
            for page in ("change", "delete", "history")
        ]
        pages.append(visitor.submit(NOTES, action="delete_selected", _selected_action=quoting.id))
        return "".join(page.text for page in [listed(), *pages])

    quotations = ["I live in", "left town", "herons indoors"]
    seen = everything()
    assert "Lives in Haifa" in listed(state__exact="superseded", q="Haifa").text
    assert [quote for quote in quotations if quote in seen] == []
    assert f"{ending.id}/change" not in listed(q="town").text
    assert f"{quoting.id}/change" not in listed(q="indoors").text
    assert not resolve(NOTES).func.model_admin.lookup_allowed("text__contains", "indoors")

    staff.user_permissions.add(Permission.objects.get(codename="read_transcripts"))
    seen = everything()
    assert [quote for quote in quotations if quote in seen] == quotations
    edit = visitor.submit(f"{NOTES}{home.id}/change/", text="Edited", **NO_WORDINGS)
    assert edit.status_code == 403

    visitor.submit(
        NOTES, action="delete_selected", _selected_action=[home.id, ending.id], post="yes"
    )
    assert list(notes.in_any_state(api.user.id)) == [quoting]
    assert rejections.is_rejected(api.user.id, "Lives in Haifa", [])


@pytest.mark.both_databases
def test_the_admins_log_holds_no_text_of_a_note(api, staff):
    note = notes.reword(notes.add(api.user.id, "Likes tea"), "Likes cocoa")
    visitor = Visitor(api.server, staff)
    without_wording = {
        "earlier-TOTAL_FORMS": 1,
        "earlier-INITIAL_FORMS": 1,
        "earlier-0-id": note.earlier.get().id,
        "earlier-0-DELETE": "on",
    }
    visitor.submit(f"{NOTES}{note.id}/change/", text="Likes coffee", **without_wording)
    visitor.submit(f"{NOTES}{note.id}/delete/", post="yes")
    assert not Note.in_any_state.filter(id=note.id).exists()
    logged = LogEntry.objects.filter(user=staff).values_list("object_repr", "change_message")
    assert len(logged) == 2
    assert "Likes" not in str(list(logged))


@pytest.mark.both_databases
def test_an_administrator_sees_why_learning_fails(api, chat, new_user, staff):
    LearningTask.objects.create(conversation_id=chat.id, owner=api.user, error="No such model")
    admin = Visitor(api.server, new_user(is_staff=True, is_superuser=True))
    tasks = "/admin/conversations/learningtask/"
    assert "No such model" in admin.get(tasks).text
    assert admin.get(f"{tasks}{chat.id}/delete/").status_code == 403
    assert Visitor(api.server, staff).get(tasks).status_code == 403
