"""Converts Claude's export: `chat_messages` is a list, which newer exports link into a tree."""

import json
import re
from pathlib import PurePosixPath
from typing import Any

from django.utils.translation import gettext as _

from conversations.transfer.fences import fenced
from conversations.transfer.foreign import loose
from conversations.transfer.foreign.documents import Document, Edit, Replace, Write
from conversations.transfer.foreign.loose import UnusableEntry, mapping, objects, text
from conversations.transfer.foreign.tree import Node, build_conversation
from conversations.transfer.records import (
    ConversationRecord,
    FileRecord,
    ProjectMention,
    ProjectRecord,
)
from conversations.values import Kind

# The placeholder that a message's `text` has in place of each block that is not text.
_UNSUPPORTED = re.compile(r"```\s*This block is not supported on your current device yet\.\s*```")
# Older exports keep artifacts, and the model's hidden planning of them, inside the text.
_ARTIFACT = re.compile(r"<antArtifact\b([^<>]*)>(.*?)(?:</antArtifact>|\Z)", re.DOTALL)
_PLANNING = re.compile(r"<antThinking>.*?(?:</antThinking>|\Z)", re.DOTALL)
_ATTRIBUTE = re.compile(r'\b(title|language)="([^"]*)"')
_ARTIFACT_LANGUAGES = {
    "text/html": "html",
    "image/svg+xml": "svg",
    "application/vnd.ant.react": "jsx",
    "application/vnd.ant.mermaid": "mermaid",
}


def recognises(entry: dict[str, Any]) -> bool:
    return "chat_messages" in entry


def convert(entry: dict[str, Any]) -> ConversationRecord:
    if not isinstance(entry["chat_messages"], list):
        raise UnusableEntry(_("It has no messages."))
    nodes: list[Node] = []
    for index, message in enumerate(objects(entry["chat_messages"])):
        # A message that names no parent follows the previous message.
        previous_id = nodes[-1].id if nodes else ""
        node = Node(
            id=loose.key(message.get("uuid")) or f"#{index}",
            parent=loose.key(message.get("parent_message_uuid")) or previous_id,
            created_at=loose.timestamp(message.get("created_at")),
            model=text(entry.get("model")),
        )
        if message.get("sender") == "human":
            _read_question(node, message)
        else:
            _read_reply(node, message)
        nodes.append(node)
    return build_conversation(
        "claude",
        foreign_id=loose.key(entry.get("uuid")),
        nodes=nodes,
        current_id=loose.key(entry.get("current_leaf_message_uuid")),
        created_at=loose.timestamp(entry.get("created_at")),
        updated_at=loose.timestamp(entry.get("updated_at")),
        project=_project_of(entry),
        title=text(entry.get("name")),
        starred=entry.get("is_starred") is True,
    )


def _project_of(conversation: dict[str, Any]) -> ProjectMention | None:
    """Return the conversation's project. Many of Claude's exports do not say which that is."""
    project = mapping(conversation.get("project"))
    project_id = loose.key(conversation.get("project_uuid")) or loose.key(project.get("uuid"))
    if not project_id:
        return None
    return ProjectMention(origin=f"claude:{project_id[:70]}", name=text(project.get("name")))


def recognises_project(entry: dict[str, Any]) -> bool:
    is_project = "uuid" in entry and ("docs" in entry or "prompt_template" in entry)
    # Every account has a sample project of Claude's own.
    return is_project and entry.get("is_starter_project") is not True


def convert_project(entry: dict[str, Any]) -> ProjectRecord:
    files = [
        FileRecord(name=text(document.get("filename")), text=text(document.get("content")))
        for document in objects(entry.get("docs"))
    ]
    return ProjectRecord(
        origin=f"claude:{loose.key(entry['uuid'])[:70]}",
        name=text(entry.get("name")),
        instructions=text(entry.get("prompt_template")),
        files=files,
    )


def _blocks(message: dict[str, Any]) -> list[dict[str, Any]]:
    """Return a message's content blocks, or its flattened `text` as a block if they are empty."""
    blocks = objects(message.get("content"))
    if any(block.get("type") != "text" or text(block.get("text")) for block in blocks):
        return blocks
    return [{"type": "text", "text": _UNSUPPORTED.sub("", text(message.get("text")))}]


def _read_question(node: Node, message: dict[str, Any]) -> None:
    texts = [
        text(block.get("text"))
        for block in _blocks(message)
        if block.get("type") in ("text", "voice_note")
    ]
    node.set_question("\n\n".join(texts), _files(message))


def _files(message: dict[str, Any]) -> list[dict[str, Any]]:
    """Return the FileRecord fields of a message's files.

    The export holds no file's bytes. It has the text of `attachments`, and the names of `files`.
    """
    files = [
        {
            "name": text(attachment.get("file_name")) or "paste.txt",
            "text": text(attachment.get("extracted_content")),
        }
        for attachment in objects(message.get("attachments"))
    ]
    names_with_text = {file["name"] for file in files}
    for file in objects(message.get("files")):
        name = text(file.get("file_name"))
        if name and name not in names_with_text:
            files.append({"name": name})
    return files


def _read_reply(node: Node, message: dict[str, Any]) -> None:
    blocks = _blocks(message)
    node.generated_files = [file | {"generated": True} for file in _files(message)]
    failed_ids = {
        text(block.get("tool_use_id")) for block in blocks if block.get("is_error") is True
    }
    for block in blocks:
        match block.get("type"):
            case "text" | "voice_note":
                reply = _PLANNING.sub("", text(block.get("text")))
                reply = _ARTIFACT.sub(_artifact_as_code, reply)
                citations = objects(block.get("citations"))
                references = [mapping(citation.get("details")) for citation in citations]
                node.add_reply(reply, sources=loose.sources_in(references))
            case "thinking":
                node.add_reply(text(block.get("thinking")), Kind.THINKING)
            case "tool_use":
                arguments = loose.as_arguments(block.get("input"))
                node.add_tool_call(text(block.get("name")), arguments, text(block.get("id")))
                if not block.get("id") or text(block.get("id")) not in failed_ids:
                    node.edits += _edits_of(text(block.get("name")), json.loads(arguments))
            case "tool_result":
                content = block.get("content")
                result = "\n\n".join(map(_result_item_text, objects(content))) or text(content)
                node.add_tool_result(
                    text(block.get("name")),
                    result,
                    call_id=text(block.get("tool_use_id")),
                    failed=block.get("is_error") is True,
                )


def _edits_of(tool_name: str, call: dict[str, Any]) -> list[Edit]:
    """Return what a call did to an artifact, or to a file in Claude's own workspace."""
    key = text(call.get("id")) or text(call.get("path")) or text(call.get("title"))
    if tool_name == "str_replace" or (tool_name == "artifacts" and call.get("command") == "update"):
        return [Replace(key, text(call.get("old_str")), text(call.get("new_str")))]
    if tool_name == "create_file":
        path = PurePosixPath(key)
        language = None if path.suffix in (".md", ".txt") else path.suffix.lstrip(".")
        return [Write(key, Document(path.name, text(call.get("file_text")), language))]
    if tool_name == "artifacts":
        kind = text(call.get("type"))
        is_prose = kind in ("text/markdown", "text/plain", "") and not call.get("language")
        language = text(call.get("language")) or _ARTIFACT_LANGUAGES.get(kind, "")
        sources = loose.sources_in(objects(call.get("md_citations")))
        content = text(call.get("content"))
        return [
            Write(
                key,
                Document(text(call.get("title")), content, None if is_prose else language, sources),
            )
        ]
    return []


def _result_item_text(item: dict[str, Any]) -> str:
    """Return the text of one item of a tool's result, or its type in brackets if it has none."""
    lines = (text(item.get(name)) for name in ("title", "name", "url", "text"))
    return "\n".join(filter(None, lines)) or f"[{text(item.get('type'))}]"


def _artifact_as_code(artifact: re.Match[str]) -> str:
    """Return an artifact as a Markdown code block, under its title."""
    attributes = dict(_ATTRIBUTE.findall(artifact[1]))
    body = artifact[2].strip("\n")
    title = f"**{attributes['title']}**\n\n" if attributes.get("title") else ""
    return f"\n{title}{fenced(body, attributes.get('language', ''))}\n"
