import logging

from django.contrib.auth.models import User
from django.db import DatabaseError
from django.http import HttpRequest, JsonResponse

from conversations.database import in_thread

logger = logging.getLogger(__name__)


async def check(request: HttpRequest) -> JsonResponse:
    try:
        await in_thread(User.objects.exists)
    except DatabaseError as error:
        logger.error("The database does not answer: %s", error)
        return JsonResponse(
            {"status": "down", "detail": "The database does not answer."}, status=503
        )
    return JsonResponse({"status": "ok"})
