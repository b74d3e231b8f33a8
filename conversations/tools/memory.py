"""The tools with which the agent saves, lists and forgets the user's notes."""

from django.db.models import QuerySet
from pydantic_ai import RunContext, ToolFailed, ToolReturn

from conversations import prompts
from conversations.models import Message
from conversations.runtime.threads import in_thread
from conversations.search import note_vectors
from conversations.tools import files, note_pages
from conversations.tools.deps import Card, ToolDeps
from conversations.values import Kind
from memory import changes, dictation, listing, notes, relevance
from memory.models import Change, Note
from memory.notes import NoteError
from memory.relevance import Closeness

_SIMILAR = (
    "\nSimilar notes. If this one repeats or outdates any, call again with replaces=ID. "
    "Leave those that are other facts:\n"
)


async def save_memory(
    context: RunContext[ToolDeps], text: str, replaces: int = 0, distinct: bool = False
) -> ToolReturn[str]:
    """Save one lasting fact that the user told you, for all conversations.

    Args:
        replaces: Id of the note that this corrects.
        distinct: It differs from a similar note.
    """
    closeness = {} if replaces else await _closeness_to(text, context.deps)
    try:
        # In the schema that the model sees, 0 means that no note is replaced.
        return await in_thread(
            save, context.deps, text, replaces or None, distinct=distinct, closeness=closeness
        )
    except NoteError as error:
        raise ToolFailed(str(error)) from error


async def _closeness_to(text: str, deps: ToolDeps) -> Closeness:
    with deps.waiting_for_meaning() as seconds:
        return await note_vectors.closeness_to_text(deps.conversation.owner_id, text, seconds)


def save(
    deps: ToolDeps,
    text: str,
    replaces: int | None = None,
    *,
    distinct: bool,
    closeness: Closeness | None = None,
) -> ToolReturn[str]:
    """Save a note, or reword the note numbered `replaces`, and return the report for the model.

    A new note that only rewords an existing one is not saved, unless `distinct` is set. One that
    is only close in meaning is always saved, since it may be another fact. Raises NoteError.
    Queries the database, so call it in a thread.
    """
    text = notes.clean_note_text(text)
    visible = _visible_notes(deps)
    replaced = None if replaces is None else _visible_note(deps, replaces)
    project_id = deps.conversation.project_id
    # Rewording a general note from inside a project would carry the project's facts out of it.
    overridden = replaced if replaced and replaced.project_id != project_id else None
    if overridden:
        replaced = None
        distinct = True
    visible = visible.filter(project=project_id)
    duplicate = visible.filter(fingerprint=notes.fingerprint(text)).first()
    # Saving a learned note's text makes the note a written one, which is a change.
    if duplicate and not duplicate.is_learned and replaced in (None, duplicate):
        return ToolReturn(f"Already saved: {listing.line_of(duplicate)}")
    if replaced == duplicate:
        replaced = None
    others = [] if replaced or duplicate else list(visible)
    similar = relevance.similar_to(text, others)
    if similar and not distinct and relevance.is_rewording(text, similar[0].text):
        return ToolReturn(
            f"Not saved, because this note is much the same: {listing.line_of(similar[0])}\n"
            f"To update it, call again with replaces={similar[0].number}. "
            "If it is another fact, call again with distinct=true."
        )
    change = _make_change(deps, replaced, text)
    saved = change.note or duplicate
    report = f"Saved: {listing.line_of(saved) if saved else text}"
    if overridden:
        report += f"\nIt holds in this project. Note {overridden.number} stays for elsewhere."
    close = relevance.similar_in_meaning(others, closeness or {})
    similar += [note for note in close if note not in similar]
    if similar:
        report += _SIMILAR
        report += "\n".join(map(listing.line_of, similar))
    return _with_card(change, report)


async def forget_memory(context: RunContext[ToolDeps], note_id: int) -> ToolReturn[str]:
    """Delete a note."""
    deps = context.deps

    def forget() -> Change:
        return _make_change(deps, _visible_note(deps, note_id), "")

    try:
        return _with_card(await in_thread(forget), f"Note {note_id} is forgotten.")
    except NoteError as error:
        raise ToolFailed(str(error)) from error


async def load_memory(context: RunContext[ToolDeps], query: str = "", skip: int = 0) -> str:
    """List saved notes, outdated ones too: those about the query first, then the newest."""
    closeness = await _closeness_to(query, context.deps)

    def load() -> str:
        owner_id = context.deps.conversation.owner_id
        ranked = listing.lines(
            owner_id,
            query,
            closeness,
            with_local=context.deps.with_local_notes,
            project_id=context.deps.conversation.project_id,
        )
        return note_pages.page_of(ranked, max(skip, 0), context.deps.longest_result)

    return await in_thread(load)


def _make_change(deps: ToolDeps, note: Note | None, text: str) -> Change:
    must_wait = deps.needs_confirming and not (note is None and _was_dictated(deps, text))
    # A general note that is forgotten in a project would be gone everywhere else too.
    if note and note.project_id != deps.conversation.project_id:
        must_wait = True
    return changes.make(
        deps.conversation.owner_id,
        deps.message_id,
        note,
        text,
        pending=must_wait,
        with_local=deps.with_local_notes,
        project_id=deps.conversation.project_id,
    )


def _was_dictated(deps: ToolDeps, text: str) -> bool:
    """Return whether a new note need not wait, since the user has just dictated it.

    This excuses what search, recall or an import brought in. After a file, a web page or another
    tool's result, every write waits.
    """
    if deps.variant_scope or deps.called_untrusted_tool:
        return False
    message = Message.objects.get(id=deps.message_id)
    if not dictation.is_dictated(text, message.content):
        return False
    turns = deps.conversation.turns
    on_branch = Message.objects.filter(turn__in=turns.on_current_branch())
    calls = on_branch.filter(kind=Kind.TOOL_CALL)
    if calls.exclude(tool_name__in=deps.trusted_tools, by_provider=False).exists():
        return False
    has_files = on_branch.filter(attachments__isnull=False).exists()
    if has_files or files.of_project(deps.conversation).exists():
        return False
    # Regenerating an imported turn repeats a message that whoever made the file may have written.
    # Such a turn is untrusted, and has no manifest.
    copied = turns.filter(parent_id=message.turn.parent_id, outside=True, manifest__isnull=True)
    return not copied.exclude(id=deps.turn_id).exists()


def _visible_notes(deps: ToolDeps) -> QuerySet[Note]:
    conversation = deps.conversation
    return notes.for_model(
        conversation.owner_id, conversation.project_id, with_local=deps.with_local_notes
    )


def _visible_note(deps: ToolDeps, number: int) -> Note:
    if note := _visible_notes(deps).filter(number=number).first():
        return note
    raise NoteError(f"There is no note {number}.")


def _with_card(change: Change, report: str) -> ToolReturn[str]:
    """Return the result of a write, with the card on which the user can confirm or undo it."""
    is_pending = change.state == Change.State.PENDING
    return ToolReturn(
        prompts.CHANGE_WAITS if is_pending else report, metadata=Card(change_id=change.id)
    )
