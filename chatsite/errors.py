"""Keeps the API's errors JSON where Django or ninja would answer with a page or plain text."""

from django.http import HttpRequest, HttpResponse, HttpResponseBase, JsonResponse
from django.utils.translation import gettext as _
from django.views.decorators.csrf import csrf_exempt


@csrf_exempt
def no_such_route(request: HttpRequest) -> HttpResponse:
    return JsonResponse({"detail": _("There is no such route or object.")}, status=404)


def as_json_in_api(request: HttpRequest, response: HttpResponseBase) -> HttpResponseBase:
    if response.status_code != 405 or not request.path.startswith("/api/"):
        return response
    detail = _("This route takes %(methods)s.") % {"methods": response["Allow"]}
    return JsonResponse({"detail": detail}, status=405, headers={"Allow": response["Allow"]})
