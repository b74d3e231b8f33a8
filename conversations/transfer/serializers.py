"""Converts between database rows and the records of the export format, field by field.

A new column is exported only once it is named here, in both directions. That keeps a change to a
model from changing the format by accident.
"""

from typing import Any, cast

from conversations.models import Conversation, Status, Summary, Turn
from conversations.models.conversation import ThinkingEffort
from conversations.shortfalls import Shortfall
from conversations.transfer import projects
from conversations.transfer.records import (
    ChangeRecord,
    ConversationRecord,
    FileRecord,
    MessageRecord,
    ShortfallRecord,
    SourceRecord,
    SummaryRecord,
    SummaryWeakness,
    TurnRecord,
    origin_of,
)
from conversations.values import Approval, Part, Source
from memory.models import Change

# The values of one database row, by column name. The `*_columns` functions turn a record into
# these, and the `*_record` functions turn a row into a record.
Columns = dict[str, Any]


def conversation_record(
    conversation: Conversation,
    turns: list[TurnRecord],
    head: str | None,
    summaries: list[SummaryRecord],
) -> ConversationRecord:
    return ConversationRecord(
        id=conversation.id,
        origin=origin_of(conversation),
        project=projects.mention_of(conversation.project),
        project_id=conversation.project_id,
        title=conversation.title,
        titled_by_model=conversation.titled_by_model,
        model=conversation.model,
        instructions=conversation.instructions,
        send_tool_history=conversation.send_tool_history,
        use_memory=conversation.use_memory,
        use_search=conversation.use_search,
        private=conversation.private,
        web_search=conversation.web_search,
        tool_servers=conversation.tool_servers,
        thinking=cast(ThinkingEffort | None, conversation.thinking),
        temperature=conversation.temperature,
        context_tokens=conversation.context_tokens,
        starred=conversation.starred,
        archived=conversation.archived,
        deleted_turns=conversation.deleted_turns,
        created_at=conversation.created_at,
        updated_at=conversation.updated_at,
        head=head,
        turns=turns,
        summaries=summaries,
    )


def conversation_columns(record: ConversationRecord) -> Columns:
    return {
        "origin": record.origin,
        "project_id": record.project_id,
        "title": record.title,
        "titled_by_model": record.titled_by_model,
        "model": record.model,
        "instructions": record.instructions,
        "send_tool_history": record.send_tool_history,
        "use_memory": record.use_memory,
        "use_search": record.use_search,
        "private": record.private,
        "web_search": record.web_search,
        "tool_servers": record.tool_servers,
        "thinking": record.thinking,
        "temperature": record.temperature,
        "context_tokens": record.context_tokens,
        "starred": record.starred,
        "archived": record.archived,
        "deleted_turns": record.deleted_turns,
        "created_at": record.created_at,
        "updated_at": record.updated_at,
    }


def turn_record(turn: Turn, parent: str | None, messages: list[MessageRecord]) -> TurnRecord:
    return TurnRecord(
        parent=parent,
        uid=turn.uid,
        status=Status(turn.status),
        excluded=turn.excluded,
        outside=turn.outside,
        is_anothers=turn.learning == Turn.Learning.NEVER,
        model=turn.model,
        input_tokens=turn.input_tokens,
        cached_tokens=turn.cached_tokens,
        output_tokens=turn.output_tokens,
        cost=turn.cost,
        first_text_ms=turn.first_text_ms,
        writing_ms=turn.writing_ms,
        cut_off=turn.cut_off,
        error=turn.error,
        notice=turn.notice,
        shortfalls=tuple(
            _shortfall_record(Shortfall.from_json(stored)) for stored in turn.shortfalls
        ),
        context_tokens=turn.context_tokens,
        local=turn.local,
        replay=turn.replay,
        measured=turn.measured,
        created_at=turn.created_at,
        messages=messages,
    )


def turn_columns(record: TurnRecord) -> Columns:
    return {
        "uid": record.uid,
        "status": record.status,
        "excluded": record.excluded,
        "outside": record.outside,
        "learning": Turn.Learning.NEVER if record.is_anothers else None,
        "model": record.model,
        "input_tokens": record.input_tokens,
        "cached_tokens": record.cached_tokens,
        "output_tokens": record.output_tokens,
        "cost": record.cost,
        "first_text_ms": record.first_text_ms,
        "writing_ms": record.writing_ms,
        "cut_off": record.cut_off,
        "error": record.error,
        "notice": record.notice,
        "shortfalls": [shortfall_of(shortfall).to_json() for shortfall in record.shortfalls],
        "context_tokens": record.context_tokens,
        "local": record.local,
        "replay": record.replay,
        "measured": record.measured,
        "created_at": record.created_at,
    }


def _shortfall_record(shortfall: Shortfall) -> ShortfallRecord:
    # `model_construct` skips validation, whose limits are only for imports.
    return ShortfallRecord.model_construct(
        reason=shortfall.reason,
        name=shortfall.name,
        sent=shortfall.sent,
        total=shortfall.total,
        pages=shortfall.pages,
        tokens=shortfall.tokens,
        budget=shortfall.budget,
        cause=shortfall.cause,
        omissions=shortfall.omissions,
    )


def shortfall_of(record: ShortfallRecord) -> Shortfall:
    return Shortfall(
        reason=record.reason,
        name=record.name,
        sent=record.sent,
        total=record.total,
        pages=record.pages,
        tokens=record.tokens,
        budget=record.budget,
        cause=record.cause,
        omissions=record.omissions,
    )


def message_record(part: Part, files: list[FileRecord], change: Change | None) -> MessageRecord:
    # `model_construct` skips validation, because the check on a source's URL is only for imports.
    sources = [
        SourceRecord.model_construct(url=source.url, title=source.title) for source in part.sources
    ]
    return MessageRecord(
        role=part.role,
        kind=part.kind,
        content=part.content,
        tool_name=part.tool_name,
        tool_args=part.tool_args,
        call_id=part.call_id,
        failed=part.failed,
        by_provider=part.by_provider,
        approval=Approval(part.approval) if part.approval else "",
        created_at=part.created_at,
        pinned=part.pinned,
        sources=tuple(sources),
        attachments=tuple(files),
        change=_change_record(change) if change else None,
    )


def message_columns(record: MessageRecord) -> Columns:
    return {
        "role": record.role,
        "kind": record.kind,
        "content": record.content,
        "tool_name": record.tool_name,
        "tool_args": record.tool_args,
        "call_id": record.call_id,
        "failed": record.failed,
        "by_provider": record.by_provider,
        "approval": record.approval,
        "created_at": record.created_at,
        "sources": [Source(source.url, source.title).to_json() for source in record.sources],
    }


def _change_record(change: Change) -> ChangeRecord:
    return ChangeRecord(before=change.before, after=change.after, state=Change.State(change.state))


def change_columns(record: ChangeRecord) -> Columns:
    return {"before": record.before, "after": record.after, "state": record.state}


def summary_record(summary: Summary, through: str) -> SummaryRecord:
    return SummaryRecord(
        through=through,
        text=summary.text,
        model=summary.model,
        edited=summary.edited,
        stale=summary.stale,
        tokens_before=summary.tokens_before,
        tokens_after=summary.tokens_after,
        tokens_folded=summary.tokens_folded,
        weakness=cast(SummaryWeakness, summary.weakness),
        details_kept=summary.details_kept,
        details_total=summary.details_total,
        shortened=summary.shortened,
        created_at=summary.created_at,
    )


def summary_columns(record: SummaryRecord) -> Columns:
    return {
        "text": record.text,
        "model": record.model,
        "edited": record.edited,
        "stale": record.stale,
        "tokens_before": record.tokens_before,
        "tokens_after": record.tokens_after,
        "tokens_folded": record.tokens_folded,
        "weakness": record.weakness,
        "details_kept": record.details_kept,
        "details_total": record.details_total,
        "shortened": record.shortened,
        "created_at": record.created_at,
    }
