"""Finds what a new message needs of the conversation's files, whose turns may be compacted."""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

from conversations.context import mentions, recall
from conversations.context.config import RequestConfig
from conversations.context.file_loader import load_files
from conversations.context.files import SentFile
from conversations.context.history_loader import History
from conversations.context.inputs import Excerpt, UnsentFiles
from conversations.context.manifest import Manifest
from conversations.files import tables
from conversations.models import Attachment, Conversation, Summary
from conversations.shortfalls import Shortfall
from conversations.values import Attached

# Even a file of which no text is sent takes about this many tokens. Those must not add up to more
# than this share of the budget, which limits how many files can be sent again at once.
_TOKENS_TO_NAME_A_FILE = 100
_SHARE_FOR_NAMING_FILES = 1 / 2


@dataclass(frozen=True)
class Compacted:
    """A file of a turn that is no longer sent."""

    attached: Attached
    turn_id: int


@dataclass(frozen=True)
class Subject:
    """What a request asks about: the new message, or the one whose reply it continues."""

    text: str
    # The files that were attached to a message whose reply is continued.
    attachment_ids: frozenset[int] = frozenset()


@dataclass(frozen=True)
class Found:
    # The compacted files to send again.
    files: tuple[SentFile, ...] = ()
    # The passages of files that match the message.
    excerpts: tuple[Excerpt, ...] = ()
    unsent: UnsentFiles = field(default_factory=UnsentFiles)


def compacted_in(conversation: Conversation, history: History) -> list[Compacted]:
    """Return the files of the turns that are summarised or in the backlog, oldest first."""
    older = history.backlog or history.summary
    if older is None:
        return []
    attachments = (
        Attachment.objects.owned_by(conversation.owner_id)
        .in_context()
        .filter(message__turn__conversation=conversation, message__turn_id__lte=older.through_id)
        .exclude(id__in=[file.attached.id for pin in history.pins for file in pin.files])
    )
    loaded = attachments.select_related("file", "message").defer("message__content").order_by("id")
    return [Compacted(file.as_value(), file.message.turn_id) for file in loaded if file.message]


def kept_in_turns(config: RequestConfig, history: History, compacted: list[Compacted]) -> History:
    """Return the history with each file that was sent again in the turn that brought it back.

    The file then stays for follow-up questions as an attached one does, and can be cached.
    """
    if not compacted or not history.turns:
        return history
    unplaced = {file.attached.id: file.attached for file in compacted}
    stored = config.conversation.turns.filter(id__gte=history.turns[0].id, on_branch=True)
    manifests = {
        turn.id: Manifest.of_turn(turn) for turn in stored.only("conversation", "manifest")
    }
    turns = []
    for turn in history.turns:
        manifest = manifests.get(turn.id)
        ids = manifest.brought_back_ids if manifest else []
        if files := [unplaced.pop(file_id) for file_id in ids if file_id in unplaced]:
            turn = replace(turn, files=(*_load_again(config, files), *turn.files))
        turns.append(turn)
    return replace(history, turns=tuple(turns))


def find(
    config: RequestConfig,
    subject: Subject,
    history: History,
    compacted: list[Compacted],
    of_project: Sequence[Attached],
) -> Found:
    """Return what the message brings back of the conversation's files, and what it goes without.

    A compacted file is sent again if the message refers to it. Otherwise it gives passages only if
    they clearly match.
    """
    in_request = [file.attached for pin in history.pins for file in pin.files]
    in_request += [file.attached for turn in history.turns for file in turn.files]
    in_request += config.attachments
    ids_in_request = {file.id for file in in_request}
    compacted = [file for file in compacted if file.attached.id not in ids_in_request]
    in_part = _summarised_in_part(config, history.summary, compacted)

    wanted: list[Attached] = []
    recalled: list[Excerpt] = []
    has_message = bool(subject.text or subject.attachment_ids or config.attachments)
    variant_allows_recall = config.variant_scope is None or config.variant_scope.with_recall
    if compacted and has_message and variant_allows_recall:
        wanted_ids = subject.attachment_ids | _asked_for_again(config.conversation)
        if config.has_own_budget:
            # A budget for one turn is how the user asks for all that a reply would lack.
            wanted_ids |= {file.id for file in in_part if file.text_tokens <= config.limits.budget}
        candidates = [file.attached for file in compacted]
        wanted, recalled = _wanted(config, subject.text, candidates, in_request, wanted_ids)
    most = max(int(config.limits.budget * _SHARE_FOR_NAMING_FILES) // _TOKENS_TO_NAME_A_FILE, 1)
    again = wanted[-most:]
    digests_at_hand = {file.digest for file in (*in_request, *wanted)}
    unsent = UnsentFiles(
        summarised_in_part=tuple(file for file in in_part if file.digest not in digests_at_hand),
        too_many=tuple(wanted[:-most]),
        wanted_count=len(wanted),
        budget_for_count=int(len(wanted) * _TOKENS_TO_NAME_A_FILE / _SHARE_FOR_NAMING_FILES),
    )

    # The builder passes over the passages of any file that it sends whole.
    ids = _ids_with_text([*of_project, *in_request, *again])
    matching = recall.excerpts(config, ids, subject.text, only_if_relevant=False)
    return Found(_load_again(config, again), (*recalled, *matching), unsent)


def _wanted(
    config: RequestConfig,
    message: str,
    compacted: list[Attached],
    in_request: list[Attached],
    asked_for: frozenset[int],
) -> tuple[list[Attached], list[Excerpt]]:
    """Return the compacted files that the message needs, and the matching passages of the rest."""
    owner_id = config.conversation.owner_id
    earlier = sorted(
        (file for file in (*compacted, *in_request) if file not in config.attachments),
        key=lambda file: file.id,
    )
    wanted_ids = {file.id for file in mentions.referred_to(message, earlier, config.attachments)}
    wanted_ids |= asked_for
    speaks_of_a_file = mentions.speaks_of_a_file(message)
    recalled: list[Excerpt] = []
    if config.conversation.search_enabled or speaks_of_a_file:
        others = [file for file in compacted if file.id not in wanted_ids]
        recalled = recall.excerpts(
            config, _ids_with_text(others), message, only_if_relevant=not speaks_of_a_file
        )
    # A few rows would give a wrong total, so a table that matches best is sent as a file.
    for file in compacted:
        if recalled and recalled[0].attachment_id == file.id and tables.row_ends(owner_id, file):
            wanted_ids.add(file.id)
    return [file for file in compacted if file.id in wanted_ids], recalled


def _load_again(config: RequestConfig, files: Sequence[Attached]) -> tuple[SentFile, ...]:
    owner_id = config.conversation.owner_id
    loaded = load_files(owner_id, files, config.spec.modalities, config.limits.budget)
    return tuple(replace(file, is_earlier=True) for file in loaded)


def _ids_with_text(files: Sequence[Attached]) -> list[int]:
    return [file.id for file in files if file.text_tokens]


def _summarised_in_part(
    config: RequestConfig, summary: Summary | None, compacted: list[Compacted]
) -> list[Attached]:
    """Return the files of which the summary model read only samples, or not the scanned pages."""
    if summary is None or not compacted:
        return []
    summaries = Summary.on_branch_of(config.conversation).filter(through_id__lte=summary.through_id)
    budgets = list(summaries.reverse().values_list("through_id", "longest_whole_file"))
    in_part = []
    for file in compacted:
        # A file is read for the first summary that covers its turn. Later ones build on that.
        covering = [longest for through_id, longest in budgets if through_id >= file.turn_id]
        if covering and file.attached.text_tokens:
            longest = covering[0] or config.conversation.context_tokens or config.limits.budget
            if file.attached.text_tokens > longest or file.attached.unread_pages:
                in_part.append(file.attached)
    return in_part


def _asked_for_again(conversation: Conversation) -> set[int]:
    """Return the ids of the files that the user has asked again with all of.

    Such a turn has a budget of its own, and its earlier versions' shortfalls name the files.
    """
    running = conversation.turns.running().exclude(context_tokens=None)
    versions = conversation.turns.filter(parent_id__in=running.values("parent_id"))
    shortfalls = (
        Shortfall.from_json(stored)
        for all_stored in versions.values_list("shortfalls", flat=True)
        for stored in all_stored
    )
    return {shortfall.attachment_id for shortfall in shortfalls if shortfall.attachment_id}
