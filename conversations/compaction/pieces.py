"""Turns as plain text for the summary model, cut into pieces that each fit one request."""

from collections import deque
from collections.abc import Iterable

from conversations import token_count
from conversations.context.history import PastTurn, decisions_as_text
from conversations.values import Kind, Part


def turn_as_text(turn: PastTurn, longest_result: int) -> str:
    """Return a turn as the summary model reads it, without thinking.

    Only a tool result of more than `longest_result` tokens is shortened.
    """
    files = [file.prompt_text for file in turn.files]
    lines = [_line(part, longest_result) for part in turn.parts if part.kind != Kind.THINKING]
    if turn.decisions:
        lines.append(f"User: {decisions_as_text(turn)}")
    return "\n".join([*files, *lines])


def _line(part: Part, longest_result: int) -> str:
    if part.kind == Kind.TOOL_CALL:
        return f"Tool call {part.tool_name}: {part.tool_args}"
    if part.kind == Kind.TOOL_RESULT:
        return f"Tool result {part.tool_name}: {token_count.shorten(part.content, longest_result)}"
    return f"{part.role.capitalize()}: {part.content}"


class TextQueue:
    """A queue of texts that hands them out in pieces, each small enough for one request.

    A text is split only if it is larger than a whole piece. The queue is false once it is empty.
    """

    def __init__(self, texts: Iterable[str] = ()) -> None:
        self._unread: deque[str] = deque()
        self.unread_characters = 0
        # Text that is put back counts as not taken.
        self.taken_characters = 0
        self.add(texts)

    def __bool__(self) -> bool:
        return bool(self._unread)

    def add(self, texts: Iterable[str]) -> None:
        for text in texts:
            self._unread.append(text)
            self.unread_characters += len(text)

    def take(self, room: int) -> list[str]:
        """Remove and return the next texts that together fit in `room` estimated tokens."""
        piece: list[str] = []
        whole_room = room
        while self._unread:
            text = self._unread[0]
            # A token is at most four characters, so only the start of a huge text need be measured.
            # The 2 is for the blank line between texts.
            size = token_count.estimate(text[: whole_room * 4 + 4]) + 2
            if size <= room:
                piece.append(self._unread.popleft())
                room -= size
                continue
            # Split a text that no piece could hold, unless this piece is nearly full already.
            if size > whole_room and (not piece or room > whole_room // 4):
                cut = _where_to_cut(text, room - 2)
                piece.append(text[:cut])
                self._unread[0] = text[cut:]
            break
        self._count_taken(sum(map(len, piece)))
        return piece

    def put_back(self, piece: list[str]) -> None:
        """Return a piece to the front of the queue."""
        self._unread.extendleft(reversed(piece))
        self._count_taken(-sum(map(len, piece)))

    def _count_taken(self, characters: int) -> None:
        self.taken_characters += characters
        self.unread_characters -= characters


def _where_to_cut(text: str, room: int) -> int:
    """Return how many characters to take, ending at a line break or a space if one is near."""
    length = max(token_count.fitting_length(text, room), 1)
    for separator in ("\n", " "):
        index = text.rfind(separator, length * 3 // 4, length)
        if index >= 0:
            return index + 1
    return length
