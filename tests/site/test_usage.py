"""What each user has used, the page that shows it, and the daily limit."""

import re

import pytest
from django.contrib.auth.models import Permission
from django.db import connection
from django.test.utils import CaptureQueriesContext

from conversations.models import Expense, Preferences
from conversations.services.usage import Period
from tests.support.clients import PROTOCOLS, Visitor, load_turns, words
from tests.support.provider import Call, Reply
from tests.support.server import in_own_thread

pytestmark = pytest.mark.quick


@pytest.mark.both_databases
def test_usage_counts_replies_errors_tools_and_savings_and_outlives_the_conversation(api, provider):
    chat = api.chat(model=PROTOCOLS[0], send_tool_history=False)
    load_turns(chat, [(words(900), "Ok")] * 3)
    provider.script(Reply(Call("current_time")), Reply("Noon"), Reply("Ok"), Reply(error="bad_key"))
    chat.say("Time?")
    chat.post("/compact")
    chat.say("Fine")
    chat.say("Fail")
    api.delete(chat.path)

    period = Period.of_last(7, owner=api.user)
    total = period.total()
    assert total["replies"] == 3
    assert total["errors"] == 1
    assert sum(one.input_tokens for one in period.expenses) == sum(
        r.tokens for r in provider.received[:-1]
    )
    assert total["by_compaction"] > 3_000
    assert 0 < total["by_tool_filter"] < 300
    assert period.tools() == [{"name": "current_time", "calls": 1, "failures": 0}]
    own = Visitor(api.server, api.user).get("/settings/usage").text
    assert f"{total['tokens']:,}" in own
    assert "<rect" in own


@pytest.mark.both_databases
def test_the_usage_page_needs_its_permission_and_a_fixed_number_of_queries(
    api, chat, new_user, client
):
    staff, page = new_user(is_staff=True), "/admin/conversations/expense/?by=user&days=7"
    assert Visitor(api.server, staff).get(page).status_code == 403
    assert "Nothing yet" in Visitor(api.server, staff).get("/settings/usage").text
    staff.user_permissions.add(Permission.objects.get(codename="view_expense"))
    client.force_login(staff, backend="django.contrib.auth.backends.ModelBackend")

    def load():
        with CaptureQueriesContext(connection) as queries:
            html = client.get(page).content.decode()
        return len(queries), html

    counts = []
    for _ in range(2):
        for number in range(8):
            Expense.objects.create(
                owner=new_user(), model=f"<b>{number}", input_tokens=9**9, purpose="reply"
            )
        count, html = in_own_thread(load)
        counts.append(count)
    assert counts[0] == counts[1]
    assert "<b>0" not in html
    assert "Others" in html
    assert len(re.findall("<figure", html)) == 5


def test_a_daily_limit_refuses_with_the_figures_and_deleting_does_not_reset_it(api, chat, stranger):
    Preferences.objects.create(owner=api.user, daily_token_limit=100)
    turn_id = chat.say("Hello")[-1]["turn_id"]
    for refused in (
        chat.post("/messages", content="More"),
        chat.post("/compact"),
        chat.post(f"/turns/{turn_id}/compare", variants=[{}, {}]),
    ):
        assert refused.status_code == 429
        assert "daily limit is 100" in refused.json()["detail"]
    assert chat.say("/remember This asks no model")[-1]["status"] == "done"
    api.delete(chat.path)
    assert api.chat().post("/messages", content="More").status_code == 429
    assert stranger.chat().say("Hello")[-1]["status"] == "done"
