"""The tool that reads the files of the current conversation, a page at a time."""

from collections import Counter
from collections.abc import Callable, Iterable
from dataclasses import dataclass
from pathlib import PurePosixPath

from django.db.models import Q
from django.urls import reverse
from pydantic_ai import RunContext, ToolFailed, ToolReturn

from conversations import token_count
from conversations.files import reading, tables
from conversations.models import Attachment, Conversation
from conversations.models.file import AttachmentQuerySet
from conversations.runtime.threads import in_page_thread
from conversations.tools import file_pages
from conversations.tools.deps import Card, ToolDeps
from conversations.values import Attached, FilePage, Kind, Part, Source, VariantScope
from memory.text.words import fold

_LONGEST_FIND = 200
# Room that a list of files keeps for the line that counts those left off it.
_TOKENS_AFTER_A_LIST = 12


@dataclass(frozen=True)
class _Listed:
    """A file that the model may ask for."""

    attached: Attached
    # The file's name, with a number after it if a different file has the same name.
    label: str
    # The link to the message that the file is attached to.
    source: Source


async def read_file(
    context: RunContext[ToolDeps], name: str = "", start: int = 0, find: str = ""
) -> ToolReturn[str]:
    """Read a page of a file attached to this conversation. With no name, list the files.

    Args:
        start: A position in characters.
        find: Skip to this text, such as a word or [page 7].
    """
    return await in_page_thread(read, context.deps, name, start, find)


def in_context(
    conversation: Conversation, variant_scope: VariantScope | None
) -> AttachmentQuerySet:
    """Return the attachments on the conversation's branch. A variant's ends before its turn."""
    attachments = Attachment.objects.owned_by(conversation.owner_id).in_context()
    attachments = attachments.filter(message__turn__conversation=conversation)
    if variant_scope:
        return attachments.filter(message__turn_id__lt=variant_scope.turn_id)
    return attachments


def of_project(conversation: Conversation) -> AttachmentQuerySet:
    """Return the files of the conversation's project, oldest first. It may have no project."""
    owned = Attachment.objects.owned_by(conversation.owner_id)
    if conversation.project_id is None:
        return owned.none()
    return owned.filter(project=conversation.project_id).select_related("file").order_by("id")


def read(deps: ToolDeps, name: str, start: int = 0, find: str = "") -> ToolReturn[str]:
    """Do the work of `read_file`. Reads the database and the file, so call it in a thread."""
    files = _files_of(deps)
    if not files:
        raise ToolFailed("This conversation has no files.")
    if not name.strip():
        text, listed = _list_of(files, "The files, newest first:", deps.longest_result)
        return ToolReturn(text, metadata=Card(tuple(file.source for file in listed)))
    matches = _named(files, name)
    if len(matches) != 1:
        problem = "Several files have that name." if matches else "No file has that name."
        heading = f"{problem} Use one of these, newest first:"
        text, _listed = _list_of(matches or files, heading, deps.longest_result)
        raise ToolFailed(text)
    [file] = matches
    try:
        text = _read_page(deps, file.attached, start, find.strip())
    except FileNotFoundError as error:
        raise ToolFailed("The contents of this file are missing from the server.") from error
    return ToolReturn(text, metadata=Card((file.source,)))


def is_own_result(part: Part) -> bool:
    """Return whether this tool returned a part. Another tool of its name gives no sources."""
    is_result = part.kind == Kind.TOOL_RESULT and part.tool_name == read_file.__name__
    return is_result and bool(part.sources)


def pages_among(deps: ToolDeps, parts: Iterable[Part]) -> dict[str, FilePage]:
    """Return `deps.pages_read` as it was before the turn waited for approval.

    Queries the database, so call it in a thread.
    """
    owner_id = deps.conversation.owner_id
    files = _files_of(deps)
    pages = {}
    for result in filter(is_own_result, parts):
        if figures := file_pages.figures_in(result.content):
            start, end, length = figures
            named = [file.attached for file in files if file.source in result.sources]
            # One message may have two files of one name, which their lengths tell apart.
            if len(named) > 1:
                named = [
                    file
                    for file in named
                    if file.text_tokens and reading.length_of(owner_id, file.digest) == length
                ]
            if named:
                row_ends = tables.row_ends(owner_id, named[0])
                pages[result.content] = FilePage(named[0], start, end, length, row_ends)
    return pages


def _files_of(deps: ToolDeps) -> list[_Listed]:
    """Return the files that this turn may read, newest first."""
    conversation = deps.conversation
    earlier = in_context(conversation, deps.variant_scope).values("id")
    attachments = Attachment.objects.owned_by(conversation.owner_id).filter(
        Q(id__in=earlier)
        | Q(message_id=deps.message_id)
        | Q(id__in=of_project(conversation).values("id"))
    )
    # A file that was attached twice under one name is listed once, with its latest message.
    distinct = {
        (attachment.name, attachment.file_id): attachment
        for attachment in attachments.select_related("file").order_by("id")
    }
    files_with_name = Counter(name for name, _file_id in distinct)
    numbers: Counter[str] = Counter()
    url = reverse("conversation", args=[conversation.id])
    files = []
    for attachment in distinct.values():
        name = attachment.name
        numbers[name] += 1
        label = f"{name} #{numbers[name]}" if files_with_name[name] > 1 else name
        # A project's file is on no message.
        query = f"?message={attachment.message_id}" if attachment.message_id else ""
        source = Source(url + query, name)
        files.append(_Listed(attachment.as_value(), label, source))
    return sorted(files, key=lambda file: -file.attached.id)


def _named(files: list[_Listed], name: str) -> list[_Listed]:
    """Return the files that match a name in the strictest way in which any does."""
    wanted = _plain(name)
    tests: list[Callable[[_Listed], bool]] = [
        lambda file: file.label == name,
        lambda file: wanted in (_plain(file.label), _plain(file.attached.name)),
        lambda file: wanted == _plain(PurePosixPath(file.attached.name).stem),
    ]
    for test in tests:
        if matches := list(filter(test, files)):
            return matches
    return []


def _plain(name: str) -> str:
    """Return a name without the differences of case, accents, quote marks and spacing."""
    return " ".join(fold(name).split())


def _list_of(files: list[_Listed], heading: str, tokens: int) -> tuple[str, list[_Listed]]:
    """Return a list of as many of the files as fit, and the files that are on it."""
    lines = [heading]
    listed: list[_Listed] = []
    room = tokens - token_count.estimate(heading) - _TOKENS_AFTER_A_LIST
    for file in files:
        size = file.attached.text_tokens
        line = f"“{file.label}”: " + (f"about {size} tokens" if size else "no text")
        room -= token_count.estimate(line) + 1
        if room < 0:
            lines.append(f"And {len(files) - len(listed)} more.")
            break
        lines.append(line)
        listed.append(file)
    return "\n".join(lines), listed


def _read_page(deps: ToolDeps, attached: Attached, start: int, find: str) -> str:
    """Return a page of the file, and record it in `deps.pages_read`."""
    owner_id = deps.conversation.owner_id
    if attached.kind is None:
        raise ToolFailed("Only the name of this file is stored.")
    if not attached.text_tokens:
        raise ToolFailed("This file is a picture or a scan, with no text to read.")
    length = reading.length_of(owner_id, attached.digest)
    if not 0 <= start < length:
        raise ToolFailed(f"The file has {length} characters, so start must be 0 to {length - 1}.")
    if find:
        start = _start_at_match(deps, attached, start, find)
    presented = file_pages.page_at(owner_id, attached, start, deps.longest_result)
    if presented is None:
        raise ToolFailed("The context budget is too small for a page of this file.")
    page, text = presented
    deps.pages_read[text] = page
    return text


def _start_at_match(deps: ToolDeps, attached: Attached, start: int, find: str) -> int:
    """Return where a page should start in order to show the next match."""
    if len(find) > _LONGEST_FIND:
        raise ToolFailed(f"The text to find may have {_LONGEST_FIND} characters.")
    owner_id = deps.conversation.owner_id
    position = reading.find(owner_id, attached.digest, find, start)
    if position is None:
        problem = f"That text is not in the file from character {start} on."
        if attached.unread_pages:
            problem += f" {file_pages.unread_pages_note(attached)}"
        raise ToolFailed(problem)
    # Going back only this far keeps the match on the page, even in a script of costly characters.
    reach = min(deps.longest_result // 8, position - start)
    return file_pages.start_before(owner_id, attached, position, reach)
