"""The fragment that shows the text of an attached file."""

from django.http import HttpRequest, HttpResponse, JsonResponse
from django.template.loader import render_to_string
from django.views.decorators.cache import never_cache
from django.views.decorators.http import require_safe

from conversations.exceptions import ServiceError
from conversations.runtime.threads import in_page_thread
from conversations.services import file_text
from conversations.shortfall_text import list_omissions
from conversations.views.decorators import logged_in
from memory.users import user_id_of


@require_safe
@logged_in()
@never_cache
async def fragment(request: HttpRequest, attachment_id: int, start: int = 0) -> HttpResponse:
    def render_text() -> str:
        file = file_text.load(user_id_of(request), attachment_id, start)
        omissions = list_omissions(file.attached.omissions)
        return render_to_string("chat/file_text.html", {"file": file, "omissions": omissions})

    try:
        return HttpResponse(await in_page_thread(render_text))
    except ServiceError as error:
        return JsonResponse({"detail": str(error)}, status=error.status)
