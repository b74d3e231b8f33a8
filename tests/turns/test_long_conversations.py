"""What every turn asks of the database takes no more work in a long conversation."""

import pytest
from django.db import connection

from conversations.context import recall
from conversations.models import Conversation, Passage, Turn
from conversations.search import hits
from conversations.search.query import Query
from conversations.search.ranking import Ranking
from tests.support.clients import load_turns

pytestmark = pytest.mark.sqlite_only


def conversation_of(api, turn_count):
    chat = api.chat()
    load_turns(chat, [("A heron", "Ok")] * turn_count)
    return Conversation.objects.get(id=chat.id)


def work_of(action):
    """Returns how many instructions SQLite carried out during the action."""
    instructions = []
    connection.ensure_connection()
    connection.connection.set_progress_handler(lambda: instructions.append(1), 1)
    try:
        action()
    finally:
        connection.connection.set_progress_handler(None, 0)
    return len(instructions)


def test_looking_for_a_running_turn(api):
    conversation = conversation_of(api, 200)
    for turns in (conversation.turns, Turn.objects.owned_by(api.user.id)):
        assert work_of(turns.running().exists) < 200


def test_reading_the_passages_that_recall_has_ranked(api):
    def work_to_read_in(conversation):
        scope = recall.compacted_scope(conversation, conversation.head_id)
        slots = Passage.objects.filter(message__turn__conversation=conversation).values_list("slot")
        # So many are read in batches of every size.
        ranked = Ranking.in_order([slot for (slot,) in slots[:400]])
        found = []
        work = work_of(lambda: found.extend(hits.read(ranked, Query.parse(""), scope)))
        assert len(found) == 400
        return work

    in_short = work_to_read_in(conversation_of(api, 200))
    assert work_to_read_in(conversation_of(api, 1_000)) < 1.1 * in_short
