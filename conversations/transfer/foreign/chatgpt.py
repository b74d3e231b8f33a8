"""Converts ChatGPT's export, in which `mapping` holds messages that each name their parent."""

import json
import re
from collections.abc import Iterable
from typing import Any

from django.utils.translation import gettext as _

from conversations.transfer.foreign import chatgpt_extras, loose
from conversations.transfer.foreign.chatgpt_extras import Library, LibraryFile
from conversations.transfer.foreign.documents import Document, Write
from conversations.transfer.foreign.loose import UnusableEntry, mapping, objects, text
from conversations.transfer.foreign.tree import Node, build_conversation
from conversations.transfer.records import ConversationRecord, ProjectMention, SourceRecord
from conversations.values import Kind

# ChatGPT embeds citations and other references in its text, between private-use characters.
_REFERENCE = re.compile(" ?\ue200([^\ue200\ue201]*)\ue201")
# The other markers to remove: the characters around a quoted sentence, the remains of a broken
# reference, and the older style of citation.
_MARKERS = re.compile("[\ue200-\ue206]| ?【[^【】]{0,200}†[^【】]{0,200}】")
# Most text has no markers, and this pattern rules them out far faster than the two above.
_MARKER_START = re.compile("[\ue200-\ue206【]")
# The lines that open and close a canvas document, such as ":::writing{…}" and ":::".
_CANVAS = re.compile(r"^:::\w+\{[^\n]*\}[ \t]*$\n?|^:::[ \t]*$\n?", re.MULTILINE)
# The name of a file that the reply links to, in the sandbox where ChatGPT runs code.
_SANDBOX_FILE = re.compile(r"\(sandbox:/mnt/data/(?:[^()\n/]+/)*([^()\n/]+)\)")
# A project's id, which may be followed by its name. A custom GPT's id has no "p".
_PROJECT_ID = re.compile(r"g-p-(\w{1,64})(?:-(.+))?")
_RECORDING_TYPES = ("audio_asset_pointer", "real_time_user_audio_video_asset_pointer")
_HIDDEN_CONTENT_TYPES = ("user_editable_context", "model_editable_context", "reasoning_recap")


def recognises(entry: dict[str, Any]) -> bool:
    """Return whether the entry is a ChatGPT conversation, even one that has lost its messages."""
    if "mapping" in entry:
        return True
    return "title" in entry and ("current_node" in entry or "create_time" in entry)


def convert(entry: dict[str, Any], library: Library) -> ConversationRecord:
    if not isinstance(entry.get("mapping"), dict):
        raise UnusableEntry(_("Its messages are missing (it has no “mapping”)."))
    foreign_id = loose.key(entry.get("conversation_id")) or loose.key(entry.get("id"))
    raw_nodes = {node_id: mapping(raw) for node_id, raw in entry["mapping"].items() if node_id}
    messages = {node_id: mapping(raw.get("message")) for node_id, raw in raw_nodes.items()}
    # The message that follows each node, which for a tool's call is its result.
    following = {
        loose.key(raw.get("parent")): messages[node_id] for node_id, raw in raw_nodes.items()
    }
    nodes = {node_id: _read_node(node_id, raw) for node_id, raw in raw_nodes.items()}
    for node in nodes.values():
        _read_extras(node, messages[node.id], following.get(node.id, {}), library)
    current_id = loose.key(entry.get("current_node"))
    _add_library_files(nodes, current_id, library.by_conversation.get(foreign_id, []))
    return build_conversation(
        "chatgpt",
        foreign_id=foreign_id,
        nodes=list(nodes.values()),
        losses=_losses_in(messages.values(), library),
        current_id=current_id,
        created_at=loose.timestamp(entry.get("create_time")),
        updated_at=loose.timestamp(entry.get("update_time")),
        project=_project_of(entry),
        title=text(entry.get("title")),
        starred=entry.get("is_starred") is True,
        archived=entry.get("is_archived") is True,
        private=entry.get("is_do_not_remember") is True,
    )


def _project_of(entry: dict[str, Any]) -> ProjectMention | None:
    """Return the conversation's project. The export has its id, and seldom its name."""
    gizmo_id = text(entry.get("gizmo_id")) or text(entry.get("conversation_template_id"))
    project = _PROJECT_ID.fullmatch(gizmo_id)
    if project is None:
        return None
    name = text(entry.get("project_name")) or (project[2] or "").replace("-", " ")
    unnamed = _("ChatGPT project %(id)s") % {"id": project[1][-4:]}
    return ProjectMention(origin=f"chatgpt:{project[1]}", name=name or unnamed)


def _read_node(node_id: str, raw: dict[str, Any]) -> Node:
    """Convert one item of `mapping`. A hidden or system message gives a node with no messages."""
    message = mapping(raw.get("message"))
    metadata = mapping(message.get("metadata"))
    content = mapping(message.get("content"))
    author = mapping(message.get("author"))
    node = Node(
        id=node_id,
        parent=loose.key(raw.get("parent")),
        created_at=loose.timestamp(message.get("create_time")),
        model=text(metadata.get("model_slug")),
    )
    if (
        metadata.get("is_visually_hidden_from_conversation")
        or content.get("content_type") in _HIDDEN_CONTENT_TYPES
    ):
        return node
    match author.get("role"):
        case "user":
            node.set_question(_text_of(content), _files(content, metadata))
        case "tool":
            _read_tool_result(node, text(author.get("name")), content)
        case "assistant":
            _read_reply(node, text(message.get("recipient")), content, metadata)
        case role:
            node.has_unknown_role = role != "system" and bool(content)
    return node


def _read_extras(
    node: Node, message: dict[str, Any], following: dict[str, Any], library: Library
) -> None:
    """Read the documents and images of an assistant's or a tool's message, even a hidden one."""
    if mapping(message.get("author")).get("role") not in ("assistant", "tool"):
        return
    content, metadata = mapping(message.get("content")), mapping(message.get("metadata"))
    recipient = text(message.get("recipient"))
    if recipient.startswith("canmore."):
        arguments = loose.as_arguments(_text_of(content))
        node.edits += chatgpt_extras.canvas_edits(node.id, recipient, arguments, following)
    if report := chatgpt_extras.research_report(metadata):
        report_text = _without_markers(_text_of(mapping(report.get("content"))))
        sources = _sources_in(mapping(report.get("metadata")))
        node.edits.append(Write(node.id, Document("", report_text, sources=sources)))
    for pointer in chatgpt_extras.image_pointers(content, metadata):
        name = library.names.get(pointer, "generated image")
        node.generated_files.append({"name": name, "pointer": pointer, "generated": True})


def _add_library_files(nodes: dict[str, Node], current_id: str, files: list[LibraryFile]) -> None:
    """Add the conversation's files that only the library names, each to its own turn.

    A file whose message is not known goes with the turn that was on screen.
    """
    if not files or not nodes:
        return
    named = {file["pointer"] for node in nodes.values() for file in node.generated_files}
    for node in nodes.values():
        if node.messages:
            named.update(file["pointer"] for file in node.messages[0].get("attachments", []))
    last_node = nodes.get(current_id) or next(reversed(nodes.values()))
    for file in files:
        if file.id not in named:
            node = nodes.get(file.message_id, last_node)
            is_placed = node.id == file.message_id
            is_users = is_placed and node.messages and node.is_question
            fields = {"name": file.name, "pointer": file.id, "generated": not is_users}
            node.generated_files.append(fields | {"is_unplaced": not is_placed})


def _losses_in(messages: Iterable[dict[str, Any]], library: Library) -> dict[str, int]:
    """Count what the messages refer to that cannot be imported."""
    recordings = 0
    linked_names = set()
    for message in messages:
        for part in loose.items(mapping(message.get("content")).get("parts")):
            if mapping(part).get("content_type") in _RECORDING_TYPES:
                recordings += 1
            linked_names.update(_SANDBOX_FILE.findall(text(part)))
    if linked_names:
        linked_names -= set(library.names.values())
    return {
        _("Voice recordings, of which only the words were kept"): recordings,
        _("Files that ChatGPT's code made, which it does not export"): len(linked_names),
    }


def _sources_in(metadata: dict[str, Any]) -> tuple[SourceRecord, ...]:
    references = objects(metadata.get("content_references"))
    nested = [page for reference in references for page in objects(reference.get("items"))]
    return loose.sources_in(references + nested)


def _read_tool_result(node: Node, tool_name: str, content: dict[str, Any]) -> None:
    result = _without_markers(_text_of(content, image_placeholder="[image]"))
    # The "DALL·E displayed" notice is addressed to the model, and the user never saw it.
    if result.strip() and not result.lstrip().startswith("DALL·E displayed"):
        failed = content.get("content_type") == "system_error"
        node.add_tool_result(tool_name, result, failed=failed)


def _read_reply(
    node: Node, recipient: str, content: dict[str, Any], metadata: dict[str, Any]
) -> None:
    """Read an assistant's message, which is thinking, a tool call or text for the user."""
    content_type = content.get("content_type")
    if content_type == "thoughts":
        thoughts = (text(thought.get("content")) for thought in objects(content.get("thoughts")))
        node.add_reply("\n\n".join(thoughts), Kind.THINKING)
    elif recipient and recipient != "all":
        # A message that is not addressed to "all" is a call to the tool that it is addressed to.
        node.add_tool_call(recipient, loose.as_arguments(_text_of(content)))
    else:
        reply = _without_markers(_text_of(content, image_placeholder="[image]"))
        if content_type == "code" and reply:
            language = text(content.get("language")).replace("unknown", "")
            reply = f"```{language}\n{reply}\n```"
        node.add_reply(reply, sources=_sources_in(metadata))


def _text_of(content: dict[str, Any], image_placeholder: str = "") -> str:
    """Return all the text of a message's content, whichever fields its type keeps it in."""
    pieces = []
    for part in loose.items(content.get("parts")):
        piece = text(part) or text(mapping(part).get("text"))
        if not piece and _is_image(part):
            piece = image_placeholder
        pieces.append(piece)
    pieces += [text(content.get(name)) for name in ("title", "url", "text", "result")]
    return "\n\n".join(filter(None, pieces)) or text(content.get("summary"))


def _is_image(part: object) -> bool:
    return mapping(part).get("content_type") == "image_asset_pointer"


def _files(content: dict[str, Any], metadata: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the FileRecord fields of a message's images and attachments, each file once."""
    names_by_pointer = {}
    for part in objects(content.get("parts")):
        if _is_image(part):
            pointer = text(part.get("asset_pointer")).rpartition("/")[2]
            names_by_pointer[pointer] = "image"
    for attachment in objects(metadata.get("attachments")):
        name = text(attachment.get("name"))
        names_by_pointer[text(attachment.get("id")) or name] = name
    return [{"name": name, "pointer": pointer} for pointer, name in names_by_pointer.items()]


def _without_markers(content: str) -> str:
    """Remove the citation and canvas markup that only ChatGPT's own page can display."""
    if _MARKER_START.search(content):
        content = _MARKERS.sub("", _REFERENCE.sub(_reference_text, content))
    if ":::writing{" in content:
        content = _CANVAS.sub("", content)
    return content


def _reference_text(reference: re.Match[str]) -> str:
    """Return the text that replaces a reference.

    Most references are citations, which are dropped. Links and entities hold words that are part
    of the sentence, so those words are kept.
    """
    kind, *arguments = reference[1].split("\ue202")
    space = " " if reference[0].startswith(" ") else ""
    if kind in ("url", "video", "link_title") and arguments:
        return space + arguments[0]
    if not kind.endswith("entity") or not arguments:
        return ""
    try:
        # An entity's argument is usually a JSON list whose second item is the name.
        name = text(loose.items(json.loads(arguments[0]))[1])
    except (ValueError, IndexError, RecursionError):
        name = arguments[0]
    return space + name
