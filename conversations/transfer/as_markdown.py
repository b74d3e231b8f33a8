"""Renders one branch of a conversation as Markdown, for people to read."""

import re
from collections.abc import Iterator

from django.utils.translation import gettext as _

from conversations import prompts, shortfall_text
from conversations.transfer.fences import fenced
from conversations.transfer.records import ConversationRecord, MessageRecord
from conversations.transfer.serializers import shortfall_of
from conversations.values import Kind


def as_markdown(record: ConversationRecord) -> str:
    """Return the conversation as a Markdown document. The record must hold a single branch."""
    return "\n\n".join(block for block in _blocks(record) if block) + "\n"


def _blocks(record: ConversationRecord) -> Iterator[str]:
    """Yield the document's headings and paragraphs, some of which may be empty."""
    yield f"# {record.title or _('New conversation')}"
    summaries = {summary.through: summary for summary in record.summaries if not summary.stale}
    for turn in record.turns:
        question, *reply = turn.messages
        # A turn that only continues the previous reply gets no headings, so the two read as one.
        if question.content != prompts.CONTINUE:
            if question.content or question.attachments:
                yield f"## {_('You')} · {question.created_at:%Y-%m-%d %H:%M} UTC"
            yield from (f"📎 {file.name}" for file in question.attachments if not file.generated)
            yield question.content
            if reply:
                heading = f"## {_('Assistant')}"
                yield f"{heading} · {turn.model}" if turn.model else heading
        yield from map(_reply_block, reply)
        yield from (f"📎 {file.name}" for file in question.attachments if file.generated)
        for shortfall in turn.shortfalls:
            yield _quoted(shortfall_text.describe(shortfall_of(shortfall)))
        if not turn.shortfalls:
            yield _quoted(turn.notice)
        yield _quoted(turn.error)
        if summary := summaries.get(turn.uid):
            yield _quoted(f"**{_('Compacted up to here')}**\n\n{summary.text}")


def _reply_block(message: MessageRecord) -> str:
    if message.kind == Kind.THINKING:
        return _quoted(f"*{_('Thinking')}*\n\n{message.content}")
    if message.kind == Kind.TOOL_CALL:
        return f"**{message.tool_name}**\n\n{fenced(message.tool_args, 'json')}"
    if message.kind == Kind.TOOL_RESULT:
        label = _("Failed") if message.failed else _("Result")
        return f"**{label}**\n\n{fenced(message.content)}"
    block = message.content
    # A reply that was cut off inside a code block must not swallow the rest of the file.
    fence_count = len(re.findall(r"^ {0,3}```", block, re.MULTILINE))
    if fence_count % 2 == 1:
        block += "\n```"
    if message.sources:
        block += "\n\n" + "\n".join(
            f"- {source.title}: <{source.url}>" for source in message.sources
        )
    return block


def _quoted(text: str) -> str:
    return "\n".join(f"> {line}".rstrip() for line in text.splitlines())
