"""What must hold of every request, over random trees of turns kept in the real database."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from pydantic_ai import messages as ai

from conversations import token_count, transcript
from conversations.compaction import plan, summaries
from conversations.compaction.pieces import TextQueue
from conversations.context import builder, loader
from conversations.context.config import RequestConfig
from conversations.models import Conversation, Message, ProviderKind, Summary
from conversations.providers.endpoint import Endpoint
from conversations.providers.spec import ModelSpec
from conversations.services import deletion as deletion_service
from conversations.token_count import Calibration
from conversations.values import Limits
from memory import notes

pytestmark = pytest.mark.any_database

SPEC = ModelSpec("local:small", Endpoint(ProviderKind.COMPATIBLE))

texts = st.builds(
    lambda word, count: word * count,
    st.sampled_from(["word ", "שלום ", "{1}", "😀"]),
    st.sampled_from([1, 3, 40, 400]),
)
reply_steps = st.lists(
    st.one_of(
        st.tuples(st.sampled_from(["text", "thinking"]), texts | st.just(" \n")),
        # Parallel calls. None stands for a result that never came.
        st.tuples(
            st.just("calls"), st.lists(texts | st.just("") | st.none(), min_size=1, max_size=3)
        ),
    ),
    max_size=4,
)
picks = st.integers(0, 50)
new_turn = st.tuples(st.just("turn"), texts, reply_steps)
actions = st.lists(
    st.one_of(
        new_turn,
        new_turn,
        new_turn,
        st.tuples(st.sampled_from(["branch", "pin", "exclude", "delete", "compact"]), picks),
    ),
    min_size=3,
    max_size=18,
)


def add_turn(conversation, question, reply):
    turn = conversation.turns.create(parent_id=conversation.head_id, status="stopped")
    conversation.head_id = turn.id
    rows = [{"role": "user", "kind": "text", "content": f"<{turn.id}> {question}"}]
    for kind, value in reply:
        if kind != "calls":
            rows.append({"role": "assistant", "kind": kind, "content": value})
            continue
        calls = [{"tool_name": "tool", "call_id": f"call{at}"} for at in range(len(value))]
        rows += [{"role": "assistant", "kind": "tool_call", **call} for call in calls]
        rows += [
            {"role": "tool", "kind": "tool_result", "content": result, **call}
            for call, result in reversed(list(zip(calls, value, strict=True)))
            if result is not None
        ]
    Message.objects.bulk_create(
        Message(turn=turn, position=at, **row) for at, row in enumerate(rows)
    )


def store_summary(config, inputs, count):
    """Stores a summary that names exactly the turns it was made from."""
    summary = None
    if count:
        names = [f"<{turn.id}>" for turn in inputs.turns[:count]]
        text = " ".join([inputs.summary.text, *names] if inputs.summary else names)
        through_id = inputs.turns[count - 1].id
        summary = Summary(conversation=config.conversation, through_id=through_id, text=text)
    config.conversation.refresh_from_db(fields=["revision"])
    assert summaries.save(config.conversation, summary, None)


def act(config, action, *arguments):
    conversation = config.conversation
    if action == "turn":
        return add_turn(conversation, *arguments)
    turns = list(conversation.turns.order_by("id"))
    if not turns:
        return None
    turn = turns[arguments[0] % len(turns)]
    if action == "branch":
        transcript.move_head(conversation, turn.id)
    elif action == "pin":
        turn.messages.filter(position=0).update(pinned_in=conversation)
    elif action == "exclude":
        conversation.turns.filter(id=turn.id).update(excluded=not turn.excluded)
        summaries.mark_stale(conversation.id, turn.id)
    elif action == "delete":
        deletion_service.remove_turn(conversation, turn.id, turn.parent_id)
    else:
        inputs = loader.load_inputs(config)
        through = max(turn.id, inputs.stale_summary_through or 0)
        store_summary(config, inputs, plan.turns_through(inputs, through))
    return None


def assert_well_formed(messages):
    open_calls = []
    for before, message in zip([None, *messages], messages, strict=False):
        assert type(message) is not type(before)
        assert message.parts
        for part in message.parts:
            assert token_count.text_of(part).strip()
        results = [p.tool_call_id for p in message.parts if isinstance(p, ai.ToolReturnPart)]
        assert results == open_calls
        open_calls = [p.tool_call_id for p in message.parts if isinstance(p, ai.ToolCallPart)]


def test_every_request_is_valid_complete_and_within_the_budget(new_user):
    owner = new_user()
    notes.add(owner.id, "Likes long notes " * 12)

    @settings(max_examples=80)
    @given(actions, texts, st.integers(900, 5000), st.booleans(), st.sampled_from([0, 900, 3000]))
    def check(actions, question, budget, send_tool_history, reported):
        conversation = Conversation.objects.create(
            owner=owner, send_tool_history=send_tool_history, use_memory=budget > 2000
        )
        config = RequestConfig(conversation, None, SPEC, Limits(budget))
        for action in actions:
            act(config, *action)

        def gather():
            return loader.load_inputs(config).with_calibration(Calibration(1500, reported))

        inputs = gather()
        limit = builder.limit_for(inputs, question)
        if builder.assemble(inputs, question).dropped or inputs.stale_summary_through:
            reserved = token_count.estimate(question) + 4
            store_summary(
                config, inputs, plan.turns_to_compact(inputs, limit=limit, reserved=reserved)
            )
            inputs = gather()
        sent = builder.assemble(inputs, question)

        assert_well_formed(sent.messages)
        assert [part.content for part in sent.messages[-1].parts] == [question]
        assert sent.tokens <= sent.limit
        if builder.minimum_tokens(inputs, question) <= budget:
            assert sent.limit == budget
        text = " ".join(token_count.text_of(p) for message in sent.messages for p in message.parts)
        path = set(transcript.path_from(conversation.id, conversation.head_id))
        turns = list(conversation.turns.all())
        assert {turn.id for turn in turns if turn.on_branch} == path
        wanted = [turn for turn in turns if turn.on_branch and not turn.excluded]
        with_summary = f"{text} {inputs.summary.text}" if inputs.summary else text
        assert [turn for turn in turns if f"<{turn.id}>" in with_summary] == wanted
        for turn in wanted:
            if (question_message := turn.messages.get(position=0)).pinned:
                assert text.count(question_message.content) == 1
        if not send_tool_history:
            kinds = {part.part_kind for message in sent.messages for part in message.parts}
            assert ai.ToolCallPart.part_kind not in kinds

    check()


@given(st.lists(texts, max_size=6), st.integers(10, 300))
def test_pieces_fit_and_leave_nothing_out(texts, room):
    reading, pieces = TextQueue(texts), []
    while reading:
        pieces.append(reading.take(room))
    for piece in pieces:
        assert 0 < sum(map(token_count.estimate, piece)) <= room
    assert "".join(map("".join, pieces)) == "".join(texts)


@given(texts, st.integers(30, 500))
def test_shortened_text_fits(text, room):
    assert token_count.estimate(token_count.shorten(text, room)) <= room
