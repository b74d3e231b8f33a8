"""What the model in a user's editor can do through `/mcp`. Each function returns text for it.

It sees what the agent's own tools see. Chatsite cannot know where an editor sends that text, so it
counts as a hosted model: local conversations and notes stay out, unless the user shares them.
"""

from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, tzinfo
from uuid import UUID

from django.db.models import Q
from django.urls import reverse

from conversations.exceptions import Invalid, NotFound
from conversations.i18n import zone_named
from conversations.models import Attachment, Conversation, Message, Passage, Preferences, Shelf
from conversations.models.conversation import ConversationQuerySet
from conversations.providers import embeddings
from conversations.providers.catalog import Catalog
from conversations.runtime.threads import in_page_thread, in_thread
from conversations.search import engine, note_vectors, query_embedder
from conversations.search.hits import Scope
from conversations.search.query import Query
from conversations.search.vectors import QueryEmbedding
from conversations.services import search as search_service
from conversations.tools import note_pages, quoting
from memory import listing, notes, waiting
from memory.text.cleaning import clean_text, is_blank

HITS_PER_PAGE = 8
# Editors cut a tool's result that is too long, and this is well below their limits.
PAGE_TOKENS = 5_000
_WORDS_ALONE = "Search by meaning did not answer this time, so only the words were matched."


@dataclass(frozen=True)
class Editor:
    """Whoever is calling `/mcp`."""

    owner_id: int
    # The name of the token, which the Memory page shows beside a note that the editor saved.
    name: str
    # The address at which the editor reached this site, for links, with no slash at its end.
    site_url: str


@dataclass(frozen=True)
class Access:
    """What a user's editors may see."""

    conversations: ConversationQuerySet
    shares_local: bool
    # Whether the user has anything that is kept from editors only because it is local.
    withholds_local: bool
    zone: tzinfo


def access_of(owner_id: int) -> Access:
    """Return what editors may see now. Queries the database, so call it in a thread."""
    preferences = Preferences.of(owner_id)
    zone = zone_named(preferences.time_zone) or UTC
    visible = Conversation.objects.owned_by(owner_id).visible_from(None)
    if preferences.share_local:
        return Access(visible, shares_local=True, withholds_local=False, zone=zone)
    allowed = visible.not_local(Catalog.load().hosted_prefixes)
    local_conversations = visible.exclude(head=None).exclude(id__in=allowed)
    local_notes = notes.for_model(owner_id, None, with_local=True).filter(local=True)
    withholds = local_conversations.exists() or local_notes.exists()
    return Access(allowed, shares_local=False, withholds_local=withholds, zone=zone)


def _with_local_notice(paragraphs: list[str], editor: Editor, access: Access) -> str:
    """Join the paragraphs of a result, and say so if local text is being kept back.

    The notice is the same whatever was asked, so that it tells nothing about that text.
    """
    if access.withholds_local:
        notice = (
            "Conversations that no hosted model has answered, and notes learned from them, are "
            "kept from this tool. The user can change that at "
            f"{editor.site_url}{reverse('editors')}"
        )
        paragraphs = [*paragraphs, notice]
    return "\n\n".join(paragraphs)


async def search(editor: Editor, text: str, since: str, until: str, skip: int) -> str:
    """Return a page of the messages that best match the text, after the first `skip` of them."""
    text = clean_text(text)
    if is_blank(text):
        raise Invalid("The query is empty.")
    access = await in_thread(access_of, editor.owner_id)
    now = datetime.now(access.zone)
    days = search_service.Filters(since=_day(since), until=_day(until))
    scope = search_service.within_days(Scope(editor.owner_id), days, now)
    query = Query.parse(text, now=now)
    meaning = await query_embedder.embed_query(editor.owner_id, query.text)
    paragraphs = await in_page_thread(_quote_hits, editor, access, query, scope, meaning, skip)
    if meaning is None and query.words and await embeddings.ready_model():
        paragraphs.append(_WORDS_ALONE)
    return _with_local_notice(paragraphs, editor, access)


def _day(text: str) -> date | None:
    try:
        return date.fromisoformat(text[:10]) if text else None
    except ValueError as error:
        raise Invalid(f"{text[:40]!r} is not a date. Write YYYY-MM-DD.") from error


def _quote_hits(
    editor: Editor,
    access: Access,
    query: Query,
    scope: Scope,
    meaning: QueryEmbedding | None,
    skip: int,
) -> list[str]:
    found = engine.find(query, _within_access(scope, access), meaning)
    next_skip = skip + HITS_PER_PAGE
    hits = found.messages(next_skip + 1)
    paragraphs = []
    for hit in hits[skip:next_skip]:
        excerpt = quoting.quote_hit(hit, found.query, access.zone)
        if excerpt is None:
            continue
        link = editor.site_url + quoting.path_to(hit.conversation_id, hit.message_id)
        lines = [excerpt.text, *_lines_about_version(excerpt.messages), f"Link: {link}"]
        paragraphs.append("\n".join(lines))
    if not paragraphs and skip:
        return ["There are no more results."]
    if not paragraphs:
        return ["Nothing was found. Other words, or another language, may find it."]
    if len(hits) > next_skip:
        paragraphs.append(f"There are more results. For those, call again with skip={next_skip}.")
    return [quoting.WARNING, *paragraphs]


def _within_access(scope: Scope, access: Access) -> Scope:
    """Narrow a search to what the editor may see. A file is judged by its attachments."""
    allowed = access.conversations
    is_file = Q(shelf__file__isnull=False)
    # A title's passage has no message.
    is_not_excluded = Q(message=None) | Q(message__turn__excluded=False)
    return replace(
        scope,
        shelves=Shelf.objects.filter(Q(conversation__in=allowed) | Q(file__isnull=False)),
        passages=Passage.objects.filter(
            is_file | (Q(shelf__conversation__in=allowed) & is_not_excluded)
        ),
        attachments=Attachment.objects.visible_to_agent().filter(
            message__turn__conversation__in=allowed
        ),
    )


async def read(editor: Editor, conversation_id: UUID, message_id: int, offset: int) -> str:
    """Return a page of a conversation. `quoting.quote_page` explains the offset."""
    return await in_page_thread(_read, editor, conversation_id, message_id, offset)


def _read(editor: Editor, conversation_id: UUID, message_id: int, offset: int) -> str:
    access = access_of(editor.owner_id)
    conversation = access.conversations.filter(id=conversation_id).first()
    if conversation is None:
        raise NotFound(_with_local_notice(["There is no such conversation."], editor, access))
    readable = quoting.readable_messages(conversation.id)
    first = quoting.first_of_page(readable, message_id)
    if first is None:
        raise NotFound("That conversation has no such message.")
    page = quoting.quote_page(readable, first, offset, access.zone, PAGE_TOKENS)
    lines = [
        quoting.WARNING,
        f"“{conversation.title}”",
        f"Link: {editor.site_url}{quoting.path_to(conversation.id, first.id)}",
        *_lines_about_version(page.messages),
        *_lines_about_files(page.messages),
        page.text,
    ]
    return "\n".join(lines)


def _lines_about_version(messages: list[Message]) -> list[str]:
    if all(message.turn.on_branch for message in messages):
        return []
    return ["This is from a version of the conversation that the user has left for another."]


def _lines_about_files(messages: list[Message]) -> list[str]:
    attached = Attachment.objects.filter(message__in=messages).values_list("message_id", "name")
    return [
        f"Message {message_id} has the file “{name}”, whose contents are not shown here."
        for message_id, name in attached
    ]


async def load_notes(editor: Editor, query: str, skip: int) -> str:
    """Return a page of the user's notes, with those about the query first."""
    query = clean_text(query)
    closeness = await note_vectors.closeness_to_text(
        editor.owner_id, query, query_embedder.SECONDS_FOR_QUERY
    )

    def load() -> str:
        access = access_of(editor.owner_id)
        lines = listing.lines(editor.owner_id, query, closeness, with_local=access.shares_local)
        page = note_pages.page_of(lines, skip, PAGE_TOKENS)
        paragraphs = [page, f"Link: {editor.site_url}{reverse('memory')}"]
        return _with_local_notice(paragraphs, editor, access)

    return await in_page_thread(load)


async def propose_note(editor: Editor, text: str) -> str:
    """Store a note to wait for the user's Keep. Raises NoteError.

    The answer is the same even if the user has such a note already, since that one may be local.
    """
    await in_thread(waiting.propose, editor.owner_id, clean_text(text), editor.name)
    return (
        "Not in memory yet: the note waits until the user presses Keep at "
        f"{editor.site_url}{reverse('memory')}\nTell them so."
    )
