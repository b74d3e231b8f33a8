"""The agent's tools that search and read the user's conversations."""

from datetime import UTC, date, datetime, time, timedelta, tzinfo
from uuid import UUID

from django.db.models import Q
from pydantic_ai import RunContext, ToolFailed, ToolReturn

from conversations import token_count
from conversations.i18n import zone_named
from conversations.models import Attachment, Conversation, Passage, Shelf, Summary
from conversations.models.conversation import ConversationQuerySet
from conversations.providers import embeddings
from conversations.runtime.threads import in_page_thread
from conversations.search import engine, query_embedder
from conversations.search.hits import Scope
from conversations.search.query import Query
from conversations.search.vectors import QueryEmbedding
from conversations.tools import quoting
from conversations.tools.deps import Card, ToolDeps
from conversations.values import Source

MAX_HITS = 8
LONGEST_PAGE_TOKENS = 2_000


async def search_conversations(
    context: RunContext[ToolDeps], query: str, since: str = "", until: str = ""
) -> ToolReturn[str]:
    """Search the user's other conversations and the summarised part of this one.

    Args:
        since: YYYY-MM-DD
        until: YYYY-MM-DD
    """
    zone = _zone(context.deps)
    start = _midnight(since, zone, days_later=0)
    end = _midnight(until, zone, days_later=1)
    parsed = Query.parse(query, now=datetime.now(zone))
    meaning = await _embed(context.deps, parsed.text)
    return await in_page_thread(_search, context.deps, parsed, meaning, start, end)


async def _embed(deps: ToolDeps, text: str) -> QueryEmbedding | None:
    """Embed a query. A model other than the built-in one is slower, and gets a wait of its own."""
    owner_id = deps.conversation.owner_id
    spec = await embeddings.ready_model()
    if spec is None or (deps.local_only and not spec.is_local):
        return None
    if embeddings.knows_words(spec):
        with deps.waiting_for_meaning() as seconds:
            return await query_embedder.embed_query(owner_id, text, seconds=seconds, model=spec)
    return await query_embedder.embed_query(owner_id, text, model=spec)


def _visible_conversations(deps: ToolDeps) -> ConversationQuerySet:
    asking = deps.conversation
    return Conversation.objects.owned_by(asking.owner_id).visible_from(asking.project_id)


def _zone(deps: ToolDeps) -> tzinfo:
    return zone_named(deps.time_zone) or UTC


def _midnight(day: str, zone: tzinfo, days_later: int) -> datetime | None:
    """Return the local midnight that is `days_later` days after `day` began, or None for no day."""
    if not day:
        return None
    try:
        shifted = date.fromisoformat(day[:10]) + timedelta(days_later)
        return datetime.combine(shifted, time(), zone).astimezone(UTC)
    except (ValueError, OverflowError) as error:
        raise ToolFailed(f"{day[:40]!r} is not a date. Write YYYY-MM-DD.") from error


def _search(
    deps: ToolDeps,
    query: Query,
    meaning: QueryEmbedding | None,
    since: datetime | None,
    until: datetime | None,
) -> ToolReturn[str]:
    """Run the search, and quote as many hits as fit in a result, but at least one."""
    conversation = deps.conversation
    summaries = Summary.on_branch_of(conversation).filter(stale=False)
    if deps.variant_scope:
        summaries = summaries.filter(through_id__lt=deps.variant_scope.turn_id)
    summary = summaries.first()
    unsent_through = deps.backlog_through or (summary.through_id if summary else None)
    visible = _visible_conversations(deps)
    scope = Scope(
        conversation.owner_id,
        shelves=Shelf.objects.filter(Q(conversation__in=visible) | Q(file__isnull=False)),
        passages=Passage.objects.visible_to_agent(conversation, unsent_through),
        attachments=Attachment.objects.visible_to_agent().filter(
            message__turn__conversation__in=visible
        ),
        since=since,
        until=until,
    )
    excerpts = [quoting.WARNING]
    sources: list[Source] = []
    room = min(deps.longest_result, LONGEST_PAGE_TOKENS) - token_count.estimate(quoting.WARNING)
    found = engine.find(query, scope, meaning)
    for hit in found.messages(MAX_HITS):
        excerpt = quoting.quote_hit(hit, found.query, _zone(deps))
        if excerpt is None:
            continue
        if excerpt.is_untrusted:
            deps.untrusted = True
        room -= token_count.estimate(excerpt.text) + 2
        if room < 0 and sources:
            break
        excerpts.append(excerpt.text)
        said_at = hit.created_at.astimezone(_zone(deps))
        sources.append(_source(hit.conversation_id, hit.message_id, hit.title, said_at))
    if not sources:
        return ToolReturn("Nothing was found. Other words, or the other language, may find it.")
    return ToolReturn("\n\n".join(excerpts), metadata=Card(tuple(sources)))


def _source(conversation_id: UUID, message_id: int, title: str, moment: datetime) -> Source:
    """Return the link to a message that the tool's card shows."""
    url = quoting.path_to(conversation_id, message_id)
    return Source(url, f"{title} · {moment:%Y-%m-%d}".removeprefix(" · "))


async def read_conversation(
    context: RunContext[ToolDeps], conversation_id: str, message_id: int = 0, offset: int = -1
) -> ToolReturn[str]:
    """Read a page of a conversation, around a message or from its start."""
    return await in_page_thread(_read, context.deps, conversation_id, message_id, offset)


def _read(deps: ToolDeps, conversation_id: str, message_id: int, offset: int) -> ToolReturn[str]:
    """Return a page for `read_conversation`, whose defaults of 0 and -1 both mean "not given"."""
    try:
        conversation = _visible_conversations(deps).get(id=UUID(conversation_id.strip()))
    except (Conversation.DoesNotExist, ValueError) as error:
        raise ToolFailed("There is no such conversation.") from error
    readable = quoting.readable_messages(conversation.id)
    if deps.variant_scope and conversation == deps.conversation:
        # A variant must not read the reply that it is compared with.
        readable = readable.on_current_branch().filter(turn_id__lt=deps.variant_scope.turn_id)
    first = quoting.first_of_page(readable, message_id)
    if first is None:
        raise ToolFailed("That conversation has no such message.")
    room = min(deps.longest_result, LONGEST_PAGE_TOKENS)
    page = quoting.quote_page(readable, first, offset, _zone(deps), room)
    if page.is_untrusted:
        deps.untrusted = True
    text = "\n".join([quoting.WARNING, f"“{conversation.title}”", page.text])
    said_at = first.created_at.astimezone(_zone(deps))
    source = _source(conversation.id, first.id, conversation.title, said_at)
    return ToolReturn(text, metadata=Card((source,)))
