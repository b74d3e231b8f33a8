"""Converts Open WebUI's export: `chat.history.messages` holds messages that name their parent."""

import base64
import html
import re
from contextlib import suppress
from typing import Any

from conversations.transfer.foreign import loose
from conversations.transfer.foreign.loose import mapping, objects, text
from conversations.transfer.foreign.tree import Node, build_conversation
from conversations.transfer.records import ConversationRecord
from conversations.values import Kind

# Older versions of Open WebUI keep thinking and tool calls inside the text, in <details> tags.
_DETAILS = re.compile(
    r'<details type="(reasoning|tool_calls)"([^<>]*)>(.*?)(?:</details>|\Z)', re.DOTALL
)
_ATTRIBUTE = re.compile(r'\b(name|arguments|result)="([^"]*)"')
# The heading and the quote marks with which Open WebUI displays thinking.
_DECORATION = re.compile(r"<summary>[^<]*</summary>|^> ?", re.MULTILINE)


def recognises(entry: dict[str, Any]) -> bool:
    return isinstance(entry.get("chat"), dict) or "messages" in mapping(entry.get("history"))


def convert(entry: dict[str, Any]) -> ConversationRecord:
    # An entry either wraps its chat or is the chat itself.
    chat = mapping(entry.get("chat")) or entry
    history = mapping(chat.get("history"))
    messages_by_id = mapping(history.get("messages"))
    if not messages_by_id:
        # A chat with no history has only a flat list, in which each message follows the last.
        messages_by_id = {
            f"#{index}": {**message, "parentId": f"#{index - 1}"}
            for index, message in enumerate(objects(chat.get("messages")))
        }
    return build_conversation(
        "open-webui",
        foreign_id=loose.key(entry.get("id")) or loose.key(chat.get("id")),
        nodes=[
            _read_node(node_id, mapping(message))
            for node_id, message in messages_by_id.items()
            if node_id
        ],
        current_id=loose.key(history.get("currentId")),
        created_at=loose.timestamp(entry.get("created_at"))
        or loose.timestamp(chat.get("timestamp")),
        updated_at=loose.timestamp(entry.get("updated_at")),
        title=text(entry.get("title")) or text(chat.get("title")),
        starred=entry.get("pinned") is True,
        archived=entry.get("archived") is True,
    )


def _read_node(node_id: str, message: dict[str, Any]) -> Node:
    node = Node(
        id=node_id,
        parent=loose.key(message.get("parentId")),
        created_at=loose.timestamp(message.get("timestamp")),
        model=text(message.get("model")),
    )
    if message.get("role") == "user":
        files = [_file(file) for file in objects(message.get("files"))]
        node.set_question(_text_of(message.get("content")), files)
    elif message.get("role") == "assistant":
        files = objects(message.get("files"))
        node.generated_files = [_file(file) | {"generated": True} for file in files]
        _read_output(node, objects(message.get("output")))
        # `content` repeats `output`, so it supplies only what `output` did not have.
        has_text = any(added["kind"] == Kind.TEXT for added in node.messages)
        if not has_text:
            _read_content(node, _text_of(message.get("content")), with_details=not node.messages)
    else:
        node.has_unknown_role = message.get("role") != "system" and bool(message.get("content"))
    return node


def _text_of(value: object) -> str:
    """Return the text of a value that is either a string or a list of parts."""
    return text(value) or "".join(text(part.get("text")) for part in objects(value))


def _file(file: dict[str, Any]) -> dict[str, Any]:
    """Return the FileRecord fields of a file, with its bytes if a data URL embeds them."""
    stored = mapping(file.get("file"))
    url = text(file.get("url"))
    data = b""
    if url.startswith("data:"):
        with suppress(ValueError):
            data = base64.b64decode(url.partition(",")[2])
    name = text(file.get("name")) or text(stored.get("filename")) or text(file.get("type"))
    return {"name": name, "data": data, "text": text(mapping(stored.get("data")).get("content"))}


def _read_output(node: Node, output: list[dict[str, Any]]) -> None:
    """Read a reply from `output`, the structured list that newer versions store."""
    for item in output:
        call_id = text(item.get("call_id"))
        match item.get("type"):
            case "message":
                node.add_reply(_text_of(item.get("content")))
            case "reasoning":
                thought = _text_of(item.get("content")) or _text_of(item.get("summary"))
                node.add_reply(thought, Kind.THINKING)
            case "function_call":
                arguments = loose.as_arguments(item.get("arguments"))
                node.add_tool_call(text(item.get("name")), arguments, call_id)
            case "function_call_output":
                node.add_tool_result("", _text_of(item.get("output")), call_id)


def _read_content(node: Node, content: str, *, with_details: bool) -> None:
    """Read a reply from its text. With `with_details`, also read its thinking and tool calls."""
    # Splitting gives the opening text, and then four strings for each <details> tag.
    opening, *rest = _DETAILS.split(content)
    node.add_reply(opening)
    for start in range(0, len(rest), 4):
        kind, attributes, body, text_after = rest[start : start + 4]
        if with_details:
            _read_details(node, kind, attributes, body)
        node.add_reply(text_after)


def _read_details(node: Node, kind: str, attributes: str, body: str) -> None:
    """Read one <details> tag, which holds either thinking or a tool call with its result."""
    if kind == "reasoning":
        node.add_reply(_DECORATION.sub("", html.unescape(body)), Kind.THINKING)
        return
    call = {name: html.unescape(value) for name, value in _ATTRIBUTE.findall(attributes)}
    tool_name = call.get("name", "")
    node.add_tool_call(tool_name, loose.as_arguments(call.get("arguments")))
    node.add_tool_result(tool_name, call.get("result", ""))
