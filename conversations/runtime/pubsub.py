"""Delivers a conversation's events to its watchers, such as sockets and streaming responses.

Publishing never waits for a watcher, so a slow one cannot hold up a turn.
"""

import asyncio
from collections import deque
from uuid import UUID
from weakref import WeakSet, WeakValueDictionary

from conversations import events
from conversations.events import Event
from conversations.runtime import relay, tasks

# This many events are about a minute of a reply. A watcher that is further behind starts again
# from a snapshot.
MAX_BACKLOG = 1_200


class FellBehind(Exception):
    """A watcher has missed events, and has to start again from a snapshot."""


class Watcher:
    """Collects a conversation's events from the moment that it is created.

    There is no unsubscribing. Watchers are held by weak references, so one stops collecting when
    its owner drops it.
    """

    def __init__(self, conversation_id: UUID) -> None:
        self._backlog: deque[Event] = deque()
        self._arrived = asyncio.Event()
        self._fell_behind = False
        # Only watchers hold their group strongly, so it leaves `_watchers` with the last of them.
        self._group = _watchers.setdefault(conversation_id, WeakSet())
        self._group.add(self)

    def deliver(self, event: Event) -> None:
        if len(self._backlog) >= MAX_BACKLOG:
            self._backlog.clear()
            self._fell_behind = True
        self._backlog.append(event)
        self._arrived.set()

    async def take(self) -> list[Event]:
        """Return the events that have arrived, waiting for at least one.

        If the backlog overflowed, raise FellBehind instead. The call after that works again.
        """
        await self._arrived.wait()
        if self._fell_behind:
            self._fell_behind = False
            raise FellBehind
        self._arrived.clear()
        taken = list(self._backlog)
        self._backlog.clear()
        return taken


_watchers: WeakValueDictionary[UUID, WeakSet[Watcher]] = WeakValueDictionary()


def publish(conversation_id: UUID, event: Event) -> None:
    """Deliver an event to the conversation's watchers, in this process and in all others."""
    _deliver(conversation_id, event)
    if relay.is_enabled():
        relay.send("event", str(conversation_id), type(event).__name__, event.to_json())


def _deliver(conversation_id: UUID, event: Event) -> None:
    if isinstance(event, events.Deleted):
        tasks.cancel_those_of(conversation_id)
    for watcher in _watchers.get(conversation_id, ()):
        watcher.deliver(event)


def deliver_relayed(conversation_id: UUID, class_name: str, text: str) -> None:
    """Deliver an event from another process. It is parsed only if it matters here."""
    if conversation_id in _watchers or class_name == events.Deleted.__name__:
        _deliver(conversation_id, events.from_json(class_name, text))


def refresh_all_watchers() -> None:
    """Send `Changed` to every watcher, so that each takes a new snapshot.

    This is for when relayed events were lost, since nobody knows which conversations they were for.
    """
    for conversation_id in list(_watchers):
        _deliver(conversation_id, events.Changed())
