"""Serves the static files, and lets browsers keep Chatsite's own until the next upgrade.

STATIC_URL holds a digest of those files. A JavaScript module imports others by relative addresses,
so a page never mixes old and new ones. A file is also served without the digest, or with an old
one, but then it is not kept.
"""

import re

from django.conf import settings
from django.http import HttpRequest, HttpResponseBase
from servestatic.middleware import ServeStaticMiddleware

_WITH_DIGEST = re.compile(r"^/static/[0-9a-f]{12}/")


class StaticFilesMiddleware(ServeStaticMiddleware):
    async def __call__(self, request: HttpRequest) -> HttpResponseBase:
        may_be_kept = request.path_info.startswith(f"{settings.STATIC_URL}chatsite/")
        request.path_info = _WITH_DIGEST.sub("/static/", request.path_info)
        response = await super().__call__(request)
        if may_be_kept and response.status_code == 200:
            response["Cache-Control"] = "max-age=31536000, public, immutable"
        return response
