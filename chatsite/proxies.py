from django.conf import settings
from django.http import HttpRequest


def client_address(request: HttpRequest) -> str | None:
    """Counted from the end of X-Forwarded-For, since a caller can put anything at its start."""
    hops = [
        hop.strip() for hop in request.headers.get("X-Forwarded-For", "").split(",") if hop.strip()
    ]
    if 0 < settings.CHATSITE_PROXIES <= len(hops):
        return hops[-settings.CHATSITE_PROXIES]
    return request.META.get("REMOTE_ADDR")
