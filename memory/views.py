"""The page on which a user edits all their notes together, as a file."""

from django.contrib import messages
from django.contrib.auth.decorators import login_required
from django.http import HttpRequest, HttpResponse
from django.shortcuts import redirect, render
from django.utils.text import Truncator
from django.utils.translation import gettext as _
from django.views.decorators.cache import never_cache

from memory import memory_file
from memory.notes import NoteError
from memory.users import user_id_of


@login_required
@never_cache
def as_file(request: HttpRequest) -> HttpResponse:
    """Show all the user's notes as one text. A POST saves the edited text or an uploaded file."""
    error = ""
    if request.method == "POST":
        try:
            _save_file(request, user_id_of(request))
        except NoteError as note_error:
            error = str(note_error)
        else:
            return redirect("memory")
    current = memory_file.read(user_id_of(request))
    context = {
        "original": request.POST.get("original", current),
        "text": request.POST.get("text", current),
        "error": error,
        "would_empty": error == _would_empty_error(),
    }
    return render(request, "memory/file.html", context, status=422 if error else 200)


def _would_empty_error() -> str:
    return _("That would delete every note. Tick the box below if you mean it.")


def _save_file(request: HttpRequest, owner_id: int) -> None:
    """Apply the posted text or file. The form's `original` is what the page first showed."""
    original = memory_file.parse(request.POST.get("original", ""))
    code_page = ""
    if "text" in request.POST:
        text = request.POST["text"]
        edited = memory_file.parse(text)
        if original and not edited and "empty" not in request.POST:
            raise NoteError(_would_empty_error())
    elif upload := request.FILES.get("file"):
        text, code_page = memory_file.decode_upload(upload.read(memory_file.MAX_BYTES + 1))
        edited = memory_file.parse(text)
        if not edited:
            raise NoteError(_("The file holds no notes."))
        # Nothing tells how old an uploaded file is, so by default it only adds.
        if "replace" not in request.POST:
            original = []
    else:
        raise NoteError(_("Choose a file first."))
    if clash_count := memory_file.apply_edit(owner_id, original, edited):
        notice = _(
            "Some notes that you edited had been changed elsewhere meanwhile (%(count)d). Both "
            "wordings were kept, so delete the ones that you do not want."
        )
        messages.warning(request, notice % {"count": clash_count})
    if headings := memory_file.headings_in(text):
        notice = _("These lines were taken for headings, and are not notes: %(lines)s")
        messages.info(request, notice % {"lines": Truncator(" · ".join(headings)).chars(300)})
    if code_page:
        notice = _(
            "The file was read as %(encoding)s. If its notes look wrong, save it as UTF-8 and "
            "upload it again."
        )
        messages.info(request, notice % {"encoding": code_page})
