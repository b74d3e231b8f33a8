"""Groups another product's tree of messages into Chatsite's tree of turns."""

import hashlib
import heapq
from collections import Counter, defaultdict, deque
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

from django.utils import timezone
from django.utils.translation import gettext as _

from conversations.transfer.foreign.documents import Documents, Edit, Editor
from conversations.transfer.foreign.loose import UnusableEntry
from conversations.transfer.records import ConversationRecord, MessageRecord, TurnRecord
from conversations.values import Kind, Role
from memory.text.cleaning import is_blank, one_line

# When a reply forks halfway, its start is copied into each resulting turn. A conversation that
# needs more than this many copies of each node, on average, is rejected.
_MAX_COPIES_PER_NODE = 20
# The parent id of a node that has no parent.
_ROOT = ""


@dataclass
class Node:
    """One message of the other product, which may become several Chatsite messages.

    A node with no messages, such as a hidden system prompt, only links its parent to its children.
    """

    id: str
    parent: str
    created_at: datetime | None
    model: str = ""
    # The fields of each MessageRecord, apart from `created_at`.
    messages: list[dict[str, Any]] = field(default_factory=list)
    # What the model did to documents here, and the FileRecord fields of the files that it made.
    edits: list[Edit] = field(default_factory=list)
    generated_files: list[dict[str, Any]] = field(default_factory=list)
    # The documents that `edits` changed, as they then stood. `build_conversation` sets this.
    documents: Documents = field(default_factory=dict)
    # The message was passed over, because its role is none that the product is known to use.
    has_unknown_role: bool = False

    # Most nodes have no tool calls, so these two collections are created only on first use.
    @cached_property
    def _tool_names_by_call_id(self) -> dict[str, str]:
        return {}

    @cached_property
    def _tools_awaiting_results(self) -> deque[str]:
        return deque()

    @property
    def is_question(self) -> bool:
        """Whether the user wrote this node. The node must have messages."""
        return self.messages[0]["role"] == Role.USER

    def set_question(self, text: str, attachments: list[dict[str, Any]]) -> None:
        """Make this node a message from the user, unless it has neither text nor files."""
        if attachments or not is_blank(text):
            self.messages = [
                {"role": Role.USER, "content": text.strip("\n"), "attachments": attachments}
            ]

    def add_reply(self, text: str, kind: Kind = Kind.TEXT, **fields: object) -> None:
        """Add the assistant's text or thinking, unless it is blank."""
        if not is_blank(text):
            self.messages.append(
                {"role": Role.ASSISTANT, "kind": kind, "content": text.strip(), **fields}
            )

    def take_extras_of(self, other: "Node") -> None:
        """Take on the documents and files of a node that is in no turn. Later versions win."""
        self.documents = self.documents | other.documents
        self.generated_files = self.generated_files + other.generated_files

    def add_tool_call(self, name: str, arguments: str, call_id: str = "") -> None:
        self._tools_awaiting_results.append(name)
        if call_id:
            self._tool_names_by_call_id[call_id] = name
        self._add_tool_message(Role.ASSISTANT, Kind.TOOL_CALL, name, call_id, tool_args=arguments)

    def add_tool_result(self, name: str, text: str, call_id: str = "", **fields: object) -> None:
        """Add a tool's result. With no name, it takes its call's, found by id or else by order."""
        oldest_call = self._tools_awaiting_results.popleft() if self._tools_awaiting_results else ""
        name = name or self._tool_names_by_call_id.get(call_id) or oldest_call
        self._add_tool_message(Role.TOOL, Kind.TOOL_RESULT, name, call_id, content=text, **fields)

    def _add_tool_message(
        self, role: Role, kind: Kind, name: str, call_id: str, **fields: object
    ) -> None:
        self.messages.append(
            {
                "role": role,
                "kind": kind,
                "tool_name": one_line(name)[:200] or "tool",
                "call_id": call_id,
                "by_provider": True,
                **fields,
            }
        )


def build_conversation(
    product: str,
    foreign_id: str,
    nodes: list[Node],
    current_id: str,
    created_at: datetime | None,
    updated_at: datetime | None,
    **fields: Any,
) -> ConversationRecord:
    """Return a conversation made of these nodes. Raises UnusableEntry if it cannot be made.

    `foreign_id` is the conversation's id in the other product, and `current_id` is the node that
    was on screen there. If that node is unknown, the newest is used. `fields` go to the record.
    """
    times = [node.created_at for node in nodes if node.created_at]
    if created_at is None:
        created_at = min(times, default=updated_at or timezone.now())
    editor = Editor()
    if any(node.edits or node.generated_files for node in nodes):
        _place_extras(nodes, editor)
    losses = Counter(fields.pop("losses", {}))
    losses[_("Edits that could not be applied to their documents")] += editor.failed_count
    losses[_("Messages from an unknown kind of author")] += sum(
        node.has_unknown_role for node in nodes
    )
    visible, nearest_visible = _visible_nodes(nodes, created_at)
    if not visible:
        raise UnusableEntry(_("It has no messages."))
    turns, head = _group_into_turns(visible, nearest_visible.get(current_id, _ROOT), product)
    first_words = one_line(turns[0].messages[0].content[:200])
    fields["title"] = one_line(fields.get("title", "")) or first_words[:60]
    # A conversation with no id is recognised, in later imports, by how it starts.
    identity = foreign_id or f"{visible[0].id}{first_words}{times[:1]}"
    return ConversationRecord(
        origin=f"{product}:{_digest(identity, 32)}",
        created_at=created_at,
        updated_at=updated_at or max(times, default=created_at),
        turns=turns,
        head=head,
        # A Counter's unary plus drops the counts that are zero.
        losses=+losses,
        **fields,
    )


def _place_extras(nodes: list[Node], editor: Editor) -> None:
    """Apply each branch's edits, and move documents and files on to nodes that have messages.

    They must not make a node visible. That would change its turn's uid, and a repeated import would
    no longer recognise the turn.
    """
    ids = {node.id for node in nodes}
    children: dict[str, list[Node]] = defaultdict(list)
    for node in {node.id: node for node in nodes}.values():
        children[node.parent if node.parent in ids else _ROOT].append(node)
    # Each entry has a node, the documents before it, its parent and the nearest visible node above.
    to_visit: list[tuple[Node, Documents, Node | None, Node | None]]
    to_visit = [(node, {}, None, None) for node in children.pop(_ROOT, [])]
    while to_visit:
        node, documents, parent, visible = to_visit.pop()
        if node.edits:
            documents, node.documents = editor.apply(documents, node.edits)
        if parent and not parent.messages:
            if not (node.messages and node.is_question):
                node.documents = parent.documents | node.documents
                node.generated_files = parent.generated_files + node.generated_files
            elif visible:
                visible.take_extras_of(parent)
        its_children = children.pop(node.id, [])
        if node.messages:
            visible = node
        elif visible and not its_children:
            visible.take_extras_of(node)
        to_visit += [(child, documents, node, visible) for child in its_children]


def _digest(text: str, length: int) -> str:
    return hashlib.sha256(text.encode(errors="replace")).hexdigest()[:length]


def _turn_uid(node_id: str) -> str:
    """Return the uid of the turn that ends at this node, which is the same in every import."""
    return _digest(node_id, 16)


def _visible_nodes(nodes: list[Node], start: datetime) -> tuple[list[Node], dict[str, str]]:
    """Return the nodes that have messages, with parents first and otherwise oldest first.

    Also return a map from every node's id to the nearest visible node at or above it. The nodes
    are changed in place: `parent` skips invisible nodes, and a missing time is the parent's.
    """
    by_id = {node.id: node for node in nodes}
    # The children that are yet to be visited, by parent id, each with its place in the export.
    children: dict[str, list[tuple[int, Node]]] = defaultdict(list)
    for order, node in enumerate(by_id.values()):
        parent_id = node.parent if node.parent in by_id else _ROOT
        children[parent_id].append((order, node))
    visible: list[Node] = []
    nearest_visible = {_ROOT: _ROOT}
    # A heap of the nodes whose parent has been visited, with the oldest on top.
    queue: list[tuple[datetime, int, Node]] = []

    def enqueue_children(parent_id: str, parent_time: datetime) -> None:
        for order, child in children.pop(parent_id, ()):
            child.created_at = child.created_at or parent_time
            heapq.heappush(queue, (child.created_at, order, child))

    while children:
        # Nodes that no root leads to hang from a cycle, which is cut at an arbitrary point.
        first_parent_id = _ROOT if _ROOT in children else next(iter(children))
        enqueue_children(first_parent_id, start)
        while queue:
            created_at, _order, node = heapq.heappop(queue)
            node.parent = nearest_visible.get(node.parent, _ROOT)
            if node.messages:
                nearest_visible[node.id] = node.id
                visible.append(node)
            else:
                nearest_visible[node.id] = node.parent
            enqueue_children(node.id, created_at)
    return visible, nearest_visible


def _group_into_turns(
    nodes: list[Node], current_id: str, product: str
) -> tuple[list[TurnRecord], str]:
    """Return the turns that the visible nodes form, and the uid of the head turn.

    A turn ends at a node that the user replies to, or that has no children.
    """
    by_id = {node.id: node for node in nodes}
    newest_child = {node.parent: node.id for node in nodes}
    leaf_ids = by_id.keys() - newest_child
    end_ids = {node.parent for node in nodes if node.is_question} | leaf_ids
    turns = []
    copies_left = len(nodes) * _MAX_COPIES_PER_NODE
    for node in nodes:
        if node.id not in end_ids:
            continue
        path = _path_from_question(node, by_id)
        copies_left -= len(path)
        if copies_left < 0:
            raise UnusableEntry(_("Its branches are too tangled."))
        turns.append(_turn_record(path, end_ids, product))

    # The node on screen may be in the middle of a turn, so follow it down to the turn's end.
    head_id = current_id or nodes[-1].id
    while head_id not in end_ids:
        head_id = newest_child[head_id]
    return turns, _turn_uid(head_id)


def _path_from_question(last: Node, by_id: dict[str, Node]) -> list[Node]:
    """Return the nodes from the nearest question, or else from the root, down to `last`."""
    path = [last]
    while not path[-1].is_question and path[-1].parent:
        path.append(by_id[path[-1].parent])
    path.reverse()
    return path


def _turn_record(path: list[Node], end_ids: set[str], product: str) -> TurnRecord:
    """Return the turn that holds the messages of these nodes."""
    first = path[0]
    messages = [
        {**message, "created_at": node.created_at} for node in path for message in node.messages
    ]
    if not first.is_question:
        # The assistant spoke first, but a turn must start with a message from the user.
        messages.insert(0, {"role": Role.USER, "created_at": first.created_at})
    documents: Documents = {}
    generated: list[dict[str, Any]] = []
    for node in path:
        documents |= node.documents
        generated += [file for file in node.generated_files if file not in generated]
    if generated:
        messages[0]["attachments"] = [*messages[0].get("attachments", []), *generated]
    # A reply ends with the last version of each document that it changed.
    reply = {"role": Role.ASSISTANT, "is_document": True, "created_at": path[-1].created_at}
    for document in documents.values():
        if not is_blank(document.text):
            messages.append(
                reply | {"content": document.as_markdown(), "sources": document.sources}
            )
    models = [node.model for node in path if node.model]
    return TurnRecord(
        uid=_turn_uid(path[-1].id),
        parent=_turn_uid(first.parent) if first.parent else None,
        model=f"{product}:{models[-1]}" if models else "",
        created_at=first.created_at or timezone.now(),
        messages=[MessageRecord.model_validate(message) for message in messages],
        earlier_uids=tuple(_turn_uid(node.id) for node in path if node.id not in end_ids),
    )
