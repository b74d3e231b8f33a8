"""The search that a user runs, as opposed to the agent's.

It covers all of the user's conversations and branches, private conversations and excluded turns
included.
"""

from dataclasses import dataclass
from datetime import datetime
from uuid import UUID

from conversations.models import Shelf
from conversations.runtime.threads import in_page_thread
from conversations.search import embedder, engine
from conversations.search.hits import Scope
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


async def search(
    owner_id: int, text: str, limit: int, *, while_typing: bool = False
) -> list[Result]:
    """Return the user's messages that best match the text, best first.

    They are matched by words, and also by meaning if the site has an embedding model.
    """
    query = Query.parse(text, while_typing=while_typing)
    meaning = await embedder.embed_query(owner_id, query.text)
    return await in_page_thread(results_for, owner_id, query, limit, meaning)


def results_for(
    owner_id: int, query: Query, limit: int, meaning: QueryEmbedding | None
) -> list[Result]:
    """Return the results of a parsed query. Queries the database, so call it in a thread."""
    results = []
    for hit in engine.find(query, Scope(owner_id), meaning).messages(limit):
        snippet = snippet_of(hit.text, query)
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
    return results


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
