"""The admin pages for notes. Edits and deletions follow the same rules as the user's own.

A quotation is part of a conversation, so it is shown only to those who may read transcripts. So is
a note whose text is a quotation.
"""

from collections.abc import Iterable
from typing import Any

from django import forms
from django.contrib import admin
from django.db.models import Prefetch, QuerySet, Value
from django.http import HttpRequest, HttpResponse
from django.urls import reverse
from django.utils import formats, timezone
from django.utils.html import format_html, format_html_join
from django.utils.text import Truncator
from django.utils.translation import gettext_lazy as _

from memory import deleting, notes, topics, waiting
from memory.models import QUOTE, EarlierWording, Evidence, Note
from memory.text.cleaning import one_line
from memory.text.scripts import direction_of
from memory.users import READ_TRANSCRIPTS

HIDDEN = _("(a quotation, which needs the permission to read transcripts)")
# One note of 2,000 characters would otherwise fill the screen.
_CHARACTERS_IN_LIST = 80
_FILTERS = ("state", "origin", "local", "wait_reason", "owner", "said_at", "updated_at")


def _repeats(text: str, quote: str) -> bool:
    return one_line(quote).rstrip(".!?") in text


def _is_hidden(note: Any, text: str) -> bool:
    """Return whether a text of a note from `NoteAdmin.get_queryset` is kept from its reader."""
    if note.may_read_quotations or not text:
        return False
    return note.ends or any(_repeats(text, one.quote) for one in note.quoted)


def _as_html(text: str) -> str:
    return format_html('<bdi dir="{}">{}</bdi>', direction_of(text), text)


def _text_of(note: Note) -> str:
    if _is_hidden(note, note.text):
        return str(HIDDEN)
    return note.text or str(_("(the note before this was deleted)"))


def _lines(rows: Iterable[tuple[Any, str]]) -> str:
    """Return each moment's date followed by its HTML, one to a line."""
    dated = ((formats.date_format(timezone.localdate(moment)), html) for moment, html in rows)
    return format_html_join("", "<div>{}: {}</div>", dated) or "-"


def _with_quotations(stored: QuerySet[Note], *, may_read: bool) -> QuerySet[Note]:
    quoted = Prefetch("evidence", Evidence.objects.with_quotes(), to_attr="quoted")
    # Django does not give a column the request, so each row carries the reader's permission.
    return stored.annotate(may_read_quotations=Value(may_read)).prefetch_related(quoted)


class NoteForm(forms.ModelForm[Note]):
    def clean_text(self) -> str:
        try:
            return notes.clean_note_text(self.cleaned_data["text"])
        except notes.NoteError as error:
            raise forms.ValidationError(str(error)) from error


class EarlierWordingInline(admin.TabularInline[EarlierWording, Note]):
    model = EarlierWording
    readonly_fields = ["text", "replaced_at"]
    max_num = 0


@admin.register(Note)
class NoteAdmin(admin.ModelAdmin[Note]):
    form = NoteForm
    readonly_fields = [
        "owner",
        "shown_text",
        "state",
        "origin",
        "said_at",
        "lapses_on",
        "local",
        "wait_reason",
        "proposed_by",
        "quotations",
        "history",
        "source",
        "created_at",
        "updated_at",
    ]
    list_display = ["start_of_text", "owner", "state", "origin", "said_at"]
    list_filter = _FILTERS
    list_select_related = ["owner"]
    search_fields = ["text", "owner__username"]

    def get_queryset(self, request: HttpRequest) -> QuerySet[Note]:
        may_read = request.user.has_perm(READ_TRANSCRIPTS)
        return _with_quotations(Note.in_any_state.all(), may_read=may_read)

    def lookup_allowed(self, lookup: str, value: str, request: HttpRequest | None = None) -> bool:
        # Django would take `?text__contains=` too, by which a hidden text could be guessed.
        is_a_filter = lookup.partition("__")[0] in _FILTERS
        return is_a_filter and super().lookup_allowed(lookup, value, request)

    def get_search_results(
        self, request: HttpRequest, queryset: QuerySet[Note], search_term: str
    ) -> tuple[QuerySet[Note], bool]:
        found, may_repeat = super().get_search_results(request, queryset, search_term)
        if search_term and not request.user.has_perm(READ_TRANSCRIPTS):
            evidence = Evidence.objects.filter(note__in=found.values("id"))
            rows = evidence.values_list("note_id", "note__text", QUOTE)
            hidden_ids = {note_id for note_id, text, quote in rows if _repeats(text, quote)}
            found = found.filter(ends=False).exclude(id__in=hidden_ids)
        return found, may_repeat

    def on_quotations_shown(self, request: HttpRequest, quotations: Iterable[Evidence]) -> None:
        """Called with the quotations that a page shows. The conversations app logs them."""

    def _report_quoting_texts(self, request: HttpRequest, shown: Iterable[Any]) -> None:
        """Report the quotations that these notes' own texts give away."""
        self.on_quotations_shown(
            request,
            [
                one
                for note in shown
                for one in note.quoted
                if note.may_read_quotations and (note.ends or _repeats(note.text, one.quote))
            ],
        )

    def changelist_view(self, request: HttpRequest, extra_context: Any = None) -> HttpResponse:
        response = super().changelist_view(request, extra_context)
        # A redirect or an action's page has no list.
        if listing := getattr(response, "context_data", {}).get("cl"):
            self._report_quoting_texts(request, listing.result_list)
        return response

    def render_change_form(
        self, request: HttpRequest, context: Any, *args: Any, **kwargs: Any
    ) -> HttpResponse:
        note = context["original"]
        if note.may_read_quotations:
            self.on_quotations_shown(request, note.quoted)
            self._report_quoting_texts(request, self._on_topic_of(note).exclude(id=note.id))
        return super().render_change_form(request, context, *args, **kwargs)

    def has_add_permission(self, request: HttpRequest) -> bool:
        return False

    def has_change_permission(self, request: HttpRequest, obj: Note | None = None) -> bool:
        if obj and (obj.state != Note.State.CURRENT or _is_hidden(obj, obj.text)):
            return False
        return super().has_change_permission(request, obj)

    def get_fields(self, request: HttpRequest, obj: Note | None = None) -> Any:
        text = "text" if self.has_change_permission(request, obj) else "shown_text"
        return [text if name == "shown_text" else name for name in self.readonly_fields]

    def get_inlines(self, request: HttpRequest, obj: Note | None = None) -> Any:
        if obj and any(_is_hidden(obj, wording.text) for wording in obj.earlier.all()):
            return []
        return [EarlierWordingInline]

    def save_model(self, request: HttpRequest, obj: Note, form: Any, change: bool) -> None:
        # Unlike `save`, `reword` keeps the earlier wording and updates the fingerprint.
        notes.reword(Note.objects.get(pk=obj.pk), obj.text)

    def get_deleted_objects(self, objs: Iterable[Note], request: HttpRequest) -> Any:
        """List the notes for confirmation, each with the history that goes with it."""
        to_erase = {}
        for note in objs:
            on_topic = [note] if note.state == Note.State.WAITING else self._on_topic_of(note)
            self._report_quoting_texts(request, on_topic)
            to_erase.update({one.id: _as_html(_text_of(one)) for one in on_topic})
        return list(to_erase.values()), {Note._meta.verbose_name_plural: len(to_erase)}, set(), []

    def delete_model(self, request: HttpRequest, obj: Note) -> None:
        # The note may have gone with another one of the same selection.
        note = Note.in_any_state.filter(id=obj.id).first()
        if note is None:
            return
        if note.state == Note.State.WAITING:
            waiting.discard(note.owner_id, note.number)
        elif note.state == Note.State.DELETED:
            deleting.erase_now(note)
        else:
            deleting.delete(note.owner_id, note.number)

    def delete_queryset(self, request: HttpRequest, queryset: QuerySet[Note]) -> None:
        for note in queryset:
            self.delete_model(request, note)

    def _on_topic_of(self, note: Any) -> QuerySet[Note]:
        on_topic = topics.notes_of(note).order_by("said_at", "number")
        return _with_quotations(on_topic, may_read=note.may_read_quotations)

    @admin.display(description=_("text"))
    def shown_text(self, note: Note) -> str:
        return _as_html(_text_of(note))

    @admin.display(description=_("text"))
    def start_of_text(self, note: Note) -> str:
        return _as_html(Truncator(_text_of(note)).chars(_CHARACTERS_IN_LIST))

    @admin.display(description=_("quotations"))
    def quotations(self, note: Any) -> str:
        return _lines(
            (one.said_at, _as_html(one.quote if note.may_read_quotations else str(HIDDEN)))
            for one in note.quoted
        )

    @admin.display(description=_("history"))
    def history(self, note: Note) -> str:
        def link_to(other: Note) -> str:
            url = reverse("admin:memory_note_change", args=[other.id])
            text = _as_html(_text_of(other))
            return format_html('<a href="{}">{}</a> ({})', url, text, other.get_state_display())

        if note.topic is None:
            return "-"
        return _lines((other.said_at, link_to(other)) for other in self._on_topic_of(note))
