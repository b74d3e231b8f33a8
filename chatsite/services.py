"""Settings for the database and for Redis, from their addresses."""

import hashlib
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

import dj_database_url
from django.core.exceptions import ImproperlyConfigured

# No thread holds two, so one that finds them all taken only waits a moment.
_MOST_CONNECTIONS = 20


def database(url: str, data_dir: Path) -> dict[str, Any]:
    return _postgresql(url) if url else sqlite(data_dir)


def sqlite(data_dir: Path) -> dict[str, Any]:
    return {
        "ENGINE": "django.db.backends.sqlite3",
        "NAME": data_dir / "chatsite.sqlite3",
        "CONN_MAX_AGE": 600,
        "OPTIONS": {
            # A transaction that reads and then writes cannot wait for the lock; this one can.
            "transaction_mode": "IMMEDIATE",
            "timeout": 20,
            "init_command": (
                "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA secure_delete=ON"
            ),
        },
    }


def _postgresql(url: str) -> dict[str, Any]:
    # The address may hold a password, so it is not quoted.
    advice = "DATABASE_URL must look like postgres://USER:PASSWORD@HOST:5432/NAME, or be unset."
    if not url.startswith(("postgres://", "postgresql://")):
        raise ImproperlyConfigured(advice)
    try:
        parsed: dict[str, Any] = dict(dj_database_url.parse(url, conn_health_checks=True))
    except ValueError:
        raise ImproperlyConfigured(advice) from None
    if not (parsed["NAME"] or "service" in parsed.get("OPTIONS", {})):
        raise ImproperlyConfigured(advice)
    # Left to go on, a try to reconnect waits twice as long each time, and no other may start.
    pool = {"min_size": 1, "max_size": _MOST_CONNECTIONS, "timeout": 3, "reconnect_timeout": 2}
    parsed["OPTIONS"] = {"connect_timeout": 5, **parsed.get("OPTIONS", {}), "pool": pool}
    return parsed | {"ENGINE": "chatsite.postgresql"}


def _is_redis_address(url: str) -> bool:
    try:
        return url.startswith(("redis://", "rediss://", "unix://")) and urlsplit(url).port != 0
    except ValueError:
        return False


def channel_layers(url: str, secret_key: str) -> dict[str, Any]:
    if not url:
        return {}
    if not _is_redis_address(url):
        raise ImproperlyConfigured("REDIS_URL must look like redis://HOST:6379, or be unset.")
    # Publishing ignores the database number, so two sites on one Redis need their own names.
    site = hashlib.sha256(f"relay {secret_key}".encode()).hexdigest()[:12]
    host = {"address": url, "socket_connect_timeout": 2, "socket_keepalive": True}
    return {
        "default": {
            "BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer",
            "CONFIG": {"hosts": [host], "prefix": f"chatsite-{site}"},
        }
    }
