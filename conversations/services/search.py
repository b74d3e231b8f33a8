"""The search that a user runs, as opposed to the agent's.

It covers all of the user's conversations and branches, private conversations and excluded turns
included.
"""

from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time, timedelta, tzinfo
from uuid import UUID

from django.db.models import Q
from django.utils import timezone
from django.utils.translation import gettext as _

from conversations.exceptions import Invalid
from conversations.i18n import zone_named
from conversations.models import Attachment, Conversation, Preferences, Project, Shelf
from conversations.providers import embeddings
from conversations.runtime.threads import in_page_thread
from conversations.search import engine, query_embedder
from conversations.search.hits import Scope
from conversations.search.periods import Period
from conversations.search.query import Query
from conversations.search.snippets import Snippet, snippet_of
from conversations.search.vectors import QueryEmbedding

MAX_QUERY_CHARACTERS = 2_000
MAX_RESULTS = 1_000
DEFAULT_RESULTS = 20
# The admin's search takes at most this many matches from each user's conversations.
_MATCHES_PER_USER = 200


@dataclass(frozen=True)
class Result:
    conversation_id: UUID
    message_id: int
    title: str
    role: str
    created_at: datetime
    snippet: str
    # The start and end of each match in the snippet, in characters.
    highlights: list[tuple[int, int]]
    # The attached file that the snippet is from, if it is not from the message itself.
    file_name: str = ""

    @property
    def first_match(self) -> str:
        """The first highlighted text in the snippet, or "" if nothing is highlighted."""
        if not self.highlights:
            return ""
        start, end = self.highlights[0]
        return self.snippet[start:end]

    def pieces(self) -> list[tuple[str, bool]]:
        """Return the snippet in consecutive pieces, each with whether it is highlighted."""
        return Snippet(self.snippet, self.highlights).pieces()


@dataclass(frozen=True)
class Filters:
    """What a user may narrow a search by. Days are in the user's time zone."""

    # The first and the last day to search.
    since: date | None = None
    until: date | None = None
    # Search only this many days, of which today is the last.
    days: int | None = None
    # "user" or "assistant", or "" for both.
    role: str = ""
    conversation_id: UUID | None = None
    project_id: UUID | None = None


NO_FILTERS = Filters()


@dataclass(frozen=True)
class Results:
    """The messages that a search found, best first, and how it found them."""

    items: list[Result]
    # Whether a higher limit would give more.
    has_more: bool
    by_meaning: bool
    # The time that the query names, whose messages rank higher.
    period: Period | None
    # Whether the site searches by meaning, but its model failed or was too slow this time.
    fell_back: bool = False


async def search(
    owner_id: int,
    text: str,
    limit: int,
    filters: Filters = NO_FILTERS,
    *,
    while_typing: bool = False,
    zone: tzinfo | None = None,
    seconds_for_meaning: float = query_embedder.SECONDS_FOR_QUERY,
) -> Results:
    """Return the user's messages that best match the text and pass the filters.

    They are matched by words, and also by meaning if the site has an embedding model. Without a
    `zone`, dates are in the one that the user chose in Settings, or else in UTC.
    """
    zone = zone or await in_page_thread(_chosen_zone, owner_id)
    now = timezone.now().astimezone(zone)
    scope = Scope(owner_id, role=filters.role)
    scope = within_days(scope, filters, now)
    if filters.conversation_id or filters.project_id:
        scope = await in_page_thread(_within_conversations, scope, filters)
    query = Query.parse(text, while_typing=while_typing, now=now)
    meaning = await query_embedder.embed_query(owner_id, query.text, seconds=seconds_for_meaning)
    results = await in_page_thread(results_for, query, scope, limit, meaning)
    if meaning is None and query.words and await embeddings.ready_model():
        return replace(results, fell_back=True)
    return results


def _chosen_zone(owner_id: int) -> tzinfo:
    return zone_named(Preferences.of(owner_id).time_zone) or UTC


def within_days(scope: Scope, filters: Filters, now: datetime) -> Scope:
    """Narrow the scope to the filters' days. Raises Invalid if they make no sense."""
    first_day = filters.since
    if filters.days:
        if filters.since or filters.until:
            raise Invalid(_("Give either a number of days or dates, and not both."))
        first_day = now.date() - timedelta(filters.days - 1)
    if first_day and filters.until and first_day > filters.until:
        raise Invalid(_("The first day to search is after the last."))

    def start_of(day: date) -> datetime:
        return datetime.combine(day, time(), now.tzinfo).astimezone(UTC)

    try:
        since = start_of(first_day) if first_day else None
        until = start_of(filters.until + timedelta(1)) if filters.until else None
    except OverflowError as error:
        raise Invalid(_("That date is too far in the past or the future.")) from error
    return replace(scope, since=since, until=until)


def _within_conversations(scope: Scope, filters: Filters) -> Scope:
    """Narrow the scope to a conversation or project, with the files sent there. Raises NotFound."""
    wanted = Conversation.objects.owned_by(scope.owner_id)
    if filters.conversation_id:
        Conversation.objects.get_owned(scope.owner_id, filters.conversation_id)
        wanted = wanted.filter(id=filters.conversation_id)
    if filters.project_id:
        wanted = wanted.filter(
            project=Project.objects.get_owned(scope.owner_id, filters.project_id)
        )
    attachments = Attachment.objects.filter(message__turn__conversation__in=wanted)
    shelves = Shelf.objects.filter(
        Q(conversation__in=wanted) | Q(file__in=attachments.values("file_id"))
    )
    return replace(scope, shelves=shelves, attachments=attachments)


def results_for(query: Query, scope: Scope, limit: int, meaning: QueryEmbedding | None) -> Results:
    """Return the results of a parsed query. Queries the database, so call it in a thread."""
    found = engine.find(query, scope, meaning)
    hits = found.messages(limit + 1)
    results = []
    for hit in hits[:limit]:
        snippet = snippet_of(hit.text, found.query)
        results.append(
            Result(
                conversation_id=hit.conversation_id,
                message_id=hit.message_id,
                title=hit.title,
                role=hit.role,
                created_at=hit.created_at,
                snippet=snippet.text,
                highlights=snippet.highlights,
                file_name=hit.file_name,
            )
        )
    return Results(
        results, has_more=len(hits) > limit, by_meaning=found.by_meaning, period=query.period
    )


def search_all_users(text: str) -> list[UUID]:
    """Return the ids of every user's matching conversations, best first, for the admin."""
    query = Query.parse(text)
    # A Shelf is a conversation's or a file's place in the index, so these users have text in it.
    owner_ids = Shelf.objects.values_list("owner_id", flat=True).distinct()
    hits = [
        hit
        for owner_id in owner_ids
        for hit in engine.find(query, Scope(owner_id)).messages(_MATCHES_PER_USER)
    ]
    hits.sort(key=lambda hit: -hit.score)
    return list(dict.fromkeys(hit.conversation_id for hit in hits))
