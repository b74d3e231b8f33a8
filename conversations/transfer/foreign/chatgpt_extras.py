"""Finds what a ChatGPT reply has besides its text: documents, reports and generated files."""

import json
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

from conversations.transfer.foreign import loose
from conversations.transfer.foreign.documents import Document, Edit, Replace, Write
from conversations.transfer.foreign.loose import mapping, objects, text

LIBRARY_NAME = "library_files.json"


@dataclass(frozen=True)
class LibraryFile:
    id: str
    name: str
    # The message that it came from. It may be blank.
    message_id: str


class Library:
    """The files that `library_files.json` lists. Some are named nowhere else in the export."""

    def __init__(self) -> None:
        self.by_conversation: dict[str, list[LibraryFile]] = defaultdict(list)
        self.names: dict[str, str] = {}

    def add(self, entry: dict[str, Any]) -> None:
        file_id = text(entry.get("file_id"))
        if file_id and not entry.get("trashed_at"):
            self.names[file_id] = text(entry.get("file_name")) or file_id
            file = LibraryFile(
                file_id, self.names[file_id], text(entry.get("origination_message_id"))
            )
            self.by_conversation[loose.key(entry.get("origination_thread_id"))].append(file)


def canvas_edits(
    node_id: str, tool_name: str, arguments: str, result: dict[str, Any]
) -> list[Edit]:
    """Return the edits that a call to the canvas tool made. `result` is the tool's answer."""
    canvas = mapping(mapping(result.get("metadata")).get("canvas"))
    if canvas.get("is_failure"):
        return []
    call = json.loads(arguments)
    key = loose.key(canvas.get("textdoc_id"))
    if tool_name == "canmore.create_textdoc":
        kind = text(call.get("type"))
        language = kind.removeprefix("code/") if kind.startswith("code/") else None
        # Arguments that were cut off are not JSON, and arrive here as `input`.
        content = text(call.get("content")) or text(call.get("input"))
        return [Write(key or node_id, Document(text(call.get("name")), content, language))]
    if tool_name != "canmore.update_textdoc":
        return []
    # An update that cannot be read stands as one with no pattern, so that it is counted.
    updates = objects(call.get("updates")) or [{}]
    return [
        Replace(
            key,
            text(update.get("pattern")),
            text(update.get("replacement")),
            is_pattern=True,
            everywhere=update.get("multiple") is True,
        )
        for update in updates
    ]


def research_report(metadata: dict[str, Any]) -> dict[str, Any]:
    """Return the message that a deep research widget holds, or {} if there is none."""
    state = mapping(metadata.get("chatgpt_sdk")).get("widget_state")
    # `as_arguments` reads JSON text and objects alike.
    report = json.loads(loose.as_arguments(state)).get("report_message") if state else None
    return {"content": {"parts": [report]}} if isinstance(report, str) else mapping(report)


def image_pointers(content: dict[str, Any], metadata: dict[str, Any]) -> list[str]:
    """Return the ids of a message's images, with those of any charts that its code drew."""
    addresses = [
        text(part.get("asset_pointer"))
        for part in objects(content.get("parts"))
        if part.get("content_type") == "image_asset_pointer"
    ]
    outputs = objects(mapping(metadata.get("aggregate_result")).get("messages"))
    addresses += [text(output.get("image_url")) for output in outputs if output.get("image_url")]
    return list(dict.fromkeys(address.rpartition("/")[2] for address in addresses))
