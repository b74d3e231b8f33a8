"""Works out the receipt under each reply: what it drew on, and where it was written.

A receipt is read from the turn's manifest, which holds only ids. The sources of a whole page of
turns are looked up together, with at most one query for each kind of source.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from datetime import datetime
from uuid import UUID

from django.db.models import F, OuterRef, Subquery
from django.urls import reverse
from django.utils.translation import gettext as _
from django.utils.translation import ngettext

from conversations import tools
from conversations.context import quoted
from conversations.context.manifest import Manifest, PassageRecord
from conversations.models import Attachment, Conversation, Message, Summary
from conversations.shortfalls import Reason
from conversations.tools import file_pages
from conversations.tools.files import is_own_result
from conversations.transcript import ShownTurn
from conversations.values import Kind, Source

# The line names this many files, and the details name them all.
_FILES_IN_LINE = 3
_PASSAGE_PREVIEW_LENGTH = 120


@dataclass(frozen=True)
class RecalledMessage:
    """The message that a passage was recalled from."""

    message_id: int
    said_at: datetime
    # Whether the user has told recall not to use it again.
    is_blocked: bool
    # Set if it is in another conversation.
    title: str = ""


@dataclass(frozen=True)
class Link:
    icon: str
    label: str
    # Blank if there is nothing to open, as when the source has been deleted.
    url: str = ""
    recalled: RecalledMessage | None = None

    @property
    def is_external(self) -> bool:
        return not self.url.startswith("/")


@dataclass(frozen=True)
class Receipt:
    # What the line under the reply shows.
    line: list[Link] = field(default_factory=list)
    # What its details list one by one, under each heading.
    details: dict[str, list[Link]] = field(default_factory=dict)
    # Says where the reply was written. Blank if that was not recorded.
    place: str = ""


@dataclass(frozen=True)
class _File:
    name: str
    # None if only the file's name is stored.
    digest: str | None
    message_id: int | None


@dataclass(frozen=True)
class _Sources:
    """What is still stored of the sources that some manifests name, each by its id."""

    messages: dict[int, tuple[UUID, str, RecalledMessage]]
    elsewhere: dict[PassageRecord, quoted.Quoted]
    files: dict[int, _File]
    summary_urls: dict[int, str]


def receipts_of(turns: Sequence[ShownTurn], *, for_admin: bool = False) -> dict[int, Receipt]:
    """Return the receipts of some turns of one conversation, by turn id.

    This may query the database, so call it in a thread.
    """
    # A turn in which the model wrote nothing drew on nothing.
    answered = [shown for shown in turns if len(shown.parts) > 1]
    if not answered:
        return {}
    manifests = {shown.turn.id: Manifest.of_turn(shown.turn) for shown in answered}
    recorded = [manifest for manifest in manifests.values() if manifest]
    sources = _look_up(answered, recorded)
    receipts = {}
    for shown in answered:
        receipt = _receipt(shown, manifests[shown.turn.id], sources)
        receipts[shown.turn.id] = _for_admin(shown, receipt) if for_admin else receipt
    return receipts


def _file_ids(manifest: Manifest) -> list[int]:
    """Return the ids of the files of which anything was sent, the newest first."""
    return sorted(manifest.attachment_ids, reverse=True)


def _message_url(conversation_id: UUID, message_id: int) -> str:
    return f"{reverse('conversation', args=[conversation_id])}?message={message_id}"


def _look_up(turns: Sequence[ShownTurn], manifests: Sequence[Manifest]) -> _Sources:
    conversation_id = turns[0].turn.conversation_id
    owner = Conversation.objects.filter(id=conversation_id).values("owner_id")

    messages = {}
    if ids := {passage[0] for manifest in manifests for passage in manifest.recalled}:
        owned = Message.objects.filter(id__in=ids, turn__conversation__owner__in=owner)
        rows = owned.values_list(
            "id", "turn__conversation_id", "content", "created_at", "recall_block"
        )
        messages = {
            message_id: (found_in, content, RecalledMessage(message_id, said_at, block is not None))
            for message_id, found_in, content, said_at, block in rows
        }

    elsewhere = {}
    if records := {record for manifest in manifests for record in manifest.elsewhere}:
        elsewhere = quoted.load(turns[0].turn.conversation.owner_id, records)

    files = {
        file.id: _File(file.name, file.digest or None, shown.parts[0].id)
        for shown in turns
        for file in shown.parts[0].attachments
    }
    sent_ids = {file_id for manifest in manifests for file_id in _file_ids(manifest)}
    if ids := sent_ids - files.keys():
        attachments = Attachment.objects.filter(id__in=ids, owner__in=owner)
        file_rows = attachments.values_list("id", "name", "file__digest", "message_id")
        for file_id, name, digest, attached_to in file_rows:
            files[file_id] = _File(name, digest, attached_to)

    summary_urls = {}
    if ids := {manifest.summary_id for manifest in manifests if manifest.summary_id}:
        # A summary is shown under the last turn that it covers, so the link leads to that turn.
        question = Message.objects.filter(turn=OuterRef("through"), position=0).values("id")
        summaries = Summary.objects.filter(id__in=ids, conversation_id=conversation_id)
        for summary_id, message_id in summaries.exclude(text="").values_list(
            F("id"), Subquery(question)
        ):
            summary_urls[summary_id] = f"{_message_url(conversation_id, message_id)}#summary"
    return _Sources(messages, elsewhere, files, summary_urls)


def _receipt(shown: ShownTurn, manifest: Manifest | None, sources: _Sources) -> Receipt:
    line = []
    details = {}
    if manifest:
        reasons = {shortfall["reason"] for shortfall in shown.turn.shortfalls}
        if manifest.note_ids and Reason.DROPPED_NOTES not in reasons:
            count = len(manifest.note_ids)
            label = ngettext("%(count)d note", "%(count)d notes", count) % {"count": count}
            line.append(Link("note", label, reverse("memory")))
        if passages := [_passage_link(passage, sources) for passage in manifest.recalled]:
            label = ngettext(
                "%(count)d recalled passage", "%(count)d recalled passages", len(passages)
            )
            line.append(_link_to_first("search", label, passages))
            details[_("Recalled passages")] = passages
        if passages := [_elsewhere_link(record, sources) for record in manifest.elsewhere]:
            label = ngettext(
                "%(count)d passage from another conversation",
                "%(count)d passages from other conversations",
                len(passages),
            )
            line.append(_link_to_first("search", label, passages))
            details[_("Passages of other conversations")] = passages
    file_links = _file_links(shown, manifest, sources)
    line += file_links[:_FILES_IN_LINE]
    if others := file_links[_FILES_IN_LINE:]:
        label = ngettext("%(count)d more file", "%(count)d more files", len(others))
        line.append(_link_to_first("file", label, others))
        details[_("Attached files")] = file_links
    if manifest and manifest.summary_id:
        url = sources.summary_urls.get(manifest.summary_id, "")
        line.append(Link("fold", _("Summary") if url else _("A summary, since deleted"), url))
    if found := _found_by_tools(shown):
        label = ngettext("%(count)d source from tools", "%(count)d sources from tools", len(found))
        line.append(_link_to_first("tool", label, found))
        details[_("Found by tools")] = found
    mark, place = _place(shown)
    return Receipt([*line, mark] if mark else line, details, place)


def _link_to_first(icon: str, label: str, links: list[Link]) -> Link:
    """Return a link that counts some sources, and leads to the first that can be opened."""
    url = next((link.url for link in links if link.url), "")
    return Link(icon, label % {"count": len(links)}, url)


def _passage_link(passage: list[int], sources: _Sources) -> Link:
    message_id, start, length = passage
    if message_id not in sources.messages:
        return Link("search", _("A passage, since deleted"))
    conversation_id, content, recalled = sources.messages[message_id]
    text = _preview(content[start : start + length])
    return Link("search", text, _message_url(conversation_id, message_id), recalled)


def _elsewhere_link(record: PassageRecord, sources: _Sources) -> Link:
    found = sources.elsewhere.get(record)
    if found is None:
        return Link("search", _("A passage, since deleted, excluded or made private"))
    passage = found.passage
    recalled = RecalledMessage(passage.message_id, passage.said_at, found.is_blocked, passage.title)
    url = _message_url(found.conversation_id, passage.message_id)
    if passage.file_name:
        return Link("file", _preview(f"{passage.file_name}: {passage.text}"), url, recalled)
    return Link("search", _preview(passage.text), url, recalled)


def _preview(passage: str) -> str:
    text = " ".join(passage.split())
    return f"{text[:_PASSAGE_PREVIEW_LENGTH]}…" if len(text) > _PASSAGE_PREVIEW_LENGTH else text


def _file_links(shown: ShownTurn, manifest: Manifest | None, sources: _Sources) -> list[Link]:
    """Return one link for each file that was sent, and then for each that only `read_file` read."""
    links = []
    contents_named = set()
    # `read_file` names a file by the message that it is attached to.
    named = set()
    for attachment_id in _file_ids(manifest) if manifest else []:
        file = sources.files.get(attachment_id)
        if file is None:
            links.append(Link("file", _("A file, since deleted")))
            continue
        if (file.name, file.digest) not in contents_named:
            links.append(Link("file", file.name, f"/api/attachments/{attachment_id}"))
        contents_named.add((file.name, file.digest))
        if file.message_id:
            named.add(Source(_message_url(shown.turn.conversation_id, file.message_id), file.name))
    for result in filter(is_own_result, shown.parts):
        # A list of the files has sources too, although none of them was read.
        if file_pages.figures_in(result.content) and result.sources[0] not in named:
            source = result.sources[0]
            links.append(Link("file", source.title, source.url))
            named.add(source)
    return links


def _found_by_tools(shown: ShownTurn) -> list[Link]:
    links = {
        source.url: Link("search" if source.is_internal else "globe", source.title, source.url)
        for part in shown.parts
        if part.kind == Kind.TOOL_RESULT and not part.failed and not is_own_result(part)
        for source in part.sources
    }
    return list(links.values())


def _place(shown: ShownTurn) -> tuple[Link | None, str]:
    """Return the mark of a local reply, and the sentences that say exactly what it vouches for."""
    if shown.turn.local is None:
        return None, ""
    if not shown.turn.local:
        return None, _("A hosted model wrote this reply.")
    place = _(
        "A local model wrote this reply. Titles, summaries and search can use other models, "
        "if the site is set up that way."
    )
    calls = [part for part in shown.parts if part.kind == Kind.TOOL_CALL]
    outside = {
        call.tool_name
        for call in calls
        if call.by_provider or call.tool_name not in tools.own_names()
    }
    if outside and outside <= tools.WEB_NAMES:
        warning = _(
            "It used the web, so its queries and the addresses that it read left this site."
        )
        return Link("globe", _("Local model, with the web")), f"{place} {warning}"
    if outside:
        warning = _("It called tools that are not part of Chatsite, which may send text elsewhere.")
        return Link("tool", _("Local model, with outside tools")), f"{place} {warning}"
    return Link("lock", _("Local model")), place


def _for_admin(shown: ShownTurn, receipt: Receipt) -> Receipt:
    """Point links at the admin's page of the request, since only their owner can open sources."""
    turn = shown.turn
    request_url = ""
    if turn.manifest:
        name = "admin:conversations_conversation_request"
        request_url = reverse(name, args=[turn.conversation_id, turn.id])

    def redirected(links: list[Link]) -> list[Link]:
        return [link if link.is_external else replace(link, url=request_url) for link in links]

    details = {heading: redirected(links) for heading, links in receipt.details.items()}
    return replace(receipt, line=redirected(receipt.line), details=details)
