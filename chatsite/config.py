"""Helpers that settings.py uses to read the environment, `.env` and service addresses.

They also prepare the data folder. Every error names the setting or file that is wrong.
"""

import hashlib
import io
import logging
import os
import re
import secrets
import sqlite3
from dataclasses import dataclass
from pathlib import Path
from typing import Any, NoReturn
from urllib.parse import unquote, urlsplit

import dj_database_url
from django.core.exceptions import ImproperlyConfigured
from dotenv import dotenv_values
from filelock import FileLock
from platformdirs import user_data_path

from memory.text.decoding import decode

logger = logging.getLogger(__name__)


def load_env_file(path: Path) -> None:
    """Add the file's settings to the environment, without replacing variables that are set."""
    try:
        text, code_page = decode(path.read_bytes())
    except OSError as error:
        raise ImproperlyConfigured(f"Cannot read settings from {path}: {error.strerror}.") from None
    if code_page:
        logger.warning("%s is not saved as Unicode, so it was read as %s.", path, code_page)
    for name, value in _parse_env_file(path, text).items():
        if value:
            os.environ.setdefault(name, value)


def _parse_env_file(path: Path, text: str) -> dict[str, str | None]:
    """Parse the text with python-dotenv, and raise ImproperlyConfigured for a malformed line.

    The library only logs a warning for a line that it cannot parse, and returns None for a name
    without "=". Either would leave a setting unset without stopping the server.
    """
    lines = text.splitlines()

    def bad_line(number: int) -> ImproperlyConfigured:
        # The line may hold an API key, so the error does not quote it.
        return ImproperlyConfigured(f"{path}, line {number}: expected NAME=value.")

    def raise_on_warning(warning: logging.LogRecord) -> NoReturn:
        # The warning ends with a line number, which may point at blank lines above the bad one.
        number = int(warning.getMessage().split()[-1])
        while not lines[number - 1].strip():
            number += 1
        raise bad_line(number)

    dotenv_logger = logging.getLogger("dotenv.main")
    dotenv_logger.addFilter(raise_on_warning)
    try:
        # Interpolation is off so that a key or password may contain "${".
        values = dotenv_values(stream=io.StringIO(text, newline=None), interpolate=False)
    finally:
        dotenv_logger.removeFilter(raise_on_warning)
    for name, value in values.items():
        if value is None:
            numbers = [
                number for number, line in enumerate(lines, 1) if name in line and "=" not in line
            ]
            raise bad_line(numbers[-1] if numbers else len(lines))
    return values


def env_text(name: str) -> str:
    """Return the variable without surrounding whitespace, or "" if it is unset."""
    return os.environ.get(name, "").strip()


def env_list(name: str) -> list[str]:
    """Return the variable's items, which commas or spaces separate."""
    return env_text(name).replace(",", " ").split()


def env_hosts_and_ports(name: str) -> list[tuple[str, int]]:
    """Return the variable's `host:port` pairs."""
    pairs = []
    for item in env_list(name):
        host, _colon, port = item.lower().rpartition(":")
        if not host or "/" in host or not port.isdecimal():
            raise ImproperlyConfigured(f"{name} lists pairs such as wiki.lan:443, not {item!r}.")
        pairs.append((host.strip("[]"), int(port)))
    return pairs


def env_int(name: str, *, least: int) -> int | None:
    """Return the variable as a whole number of at least `least`, or None if it is unset."""
    value = env_text(name)
    if not value:
        return None
    if not value.isdecimal() or int(value) < least:
        raise ImproperlyConfigured(
            f"{name} must be a whole number of at least {least}, in digits only, not {value!r}."
        )
    return int(value)


def env_bool(name: str) -> bool:
    """Return the variable as a boolean. An unset variable is false."""
    value = env_text(name).lower()
    if value not in ("", "0", "false", "no", "off", "1", "true", "yes", "on"):
        raise ImproperlyConfigured(f"{name} must be true or false, not {value!r}.")
    return value in ("1", "true", "yes", "on")


# The name of a marker file that `move_to_postgresql` leaves in the data folder. While it exists,
# `serve` will not use SQLite, so a forgotten DATABASE_URL cannot bring the old data back.
MOVED_TO_POSTGRESQL = "moved-to-postgresql"


def prepare_data_folder(configured: str, checkout: Path | None) -> Path:
    """Return the data folder, and create it if it is missing.

    Unless one is configured, it is `data` in a source checkout, and the user's application data
    folder when Chatsite is installed as a package.
    """
    default = checkout / "data" if checkout else user_data_path("chatsite", appauthor=False)
    folder = Path(configured).expanduser().resolve() if configured else default
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ImproperlyConfigured(
            f"Cannot use {folder} as the data folder ({error.strerror}). Set CHATSITE_DATA_DIR."
        ) from error
    return folder


def digest_of_folder(folder: Path) -> str:
    """Return twelve hexadecimal digits that change whenever a file in the folder does."""
    digest = hashlib.sha256()
    for path in sorted(folder.rglob("*")):
        if path.is_file():
            digest.update(path.name.encode() + path.read_bytes())
    return digest.hexdigest()[:12]


def stored_secret(path: Path) -> str:
    """Return the secret in this file. Generate and store one if the file is missing or empty."""
    try:
        with FileLock(path.with_name("secrets.lock")):
            path.touch(mode=0o600)
            secret = path.read_text().strip()
            if not secret:
                secret = secrets.token_urlsafe(40)
                path.write_text(secret)
    except OSError as error:
        raise ImproperlyConfigured(f"Cannot read or write {path}: {error.strerror}.") from error
    return secret


# No thread holds two PostgreSQL connections, so a thread that finds them all taken waits briefly.
_MAX_POOL_SIZE = 20
# Chatsite's queries use RETURNING, which SQLite gained in this version.
_OLDEST_SQLITE = (3, 35)


def database_settings(url: str, data_dir: Path) -> dict[str, Any]:
    """Return the DATABASES entry: PostgreSQL if there is a URL, and otherwise SQLite."""
    if url:
        return _postgresql_settings(url)
    if sqlite3.sqlite_version_info < _OLDEST_SQLITE:
        raise ImproperlyConfigured(
            f"Chatsite needs SQLite 3.35 or later, and this Python has {sqlite3.sqlite_version}. "
            "Run it with a Python that brings its own, such as one from `uv python install`, or "
            "set DATABASE_URL to use PostgreSQL."
        )
    return sqlite_settings(data_dir)


def sqlite_settings(data_dir: Path) -> dict[str, Any]:
    return {
        "ENGINE": "chatsite.sqlite",
        "NAME": data_dir / "chatsite.sqlite3",
        "CONN_MAX_AGE": 600,
        "OPTIONS": {
            # Take the write lock when a transaction begins. In SQLite's default mode, a transaction
            # that reads and then writes fails at once instead of waiting for the lock.
            "transaction_mode": "IMMEDIATE",
            "timeout": 20,
            "init_command": (
                "PRAGMA journal_mode=WAL; PRAGMA synchronous=NORMAL; PRAGMA secure_delete=ON"
            ),
        },
    }


def _postgresql_settings(url: str) -> dict[str, Any]:
    # The URL may hold a password, so the error does not quote it.
    advice = "DATABASE_URL must look like postgres://USER:PASSWORD@HOST:5432/NAME, or be unset."
    if not url.startswith(("postgres://", "postgresql://")):
        raise ImproperlyConfigured(advice)
    try:
        parsed: dict[str, Any] = dict(dj_database_url.parse(url, conn_health_checks=True))
    except ValueError:
        raise ImproperlyConfigured(advice) from None
    if not (parsed["NAME"] or "service" in parsed.get("OPTIONS", {})):
        raise ImproperlyConfigured(advice)
    # The pool doubles its pause after each failed reconnection and starts no other attempt
    # meanwhile. A short `reconnect_timeout` lets it notice soon that the database is back.
    pool = {"min_size": 1, "max_size": _MAX_POOL_SIZE, "timeout": 3, "reconnect_timeout": 2}
    parsed["OPTIONS"] = {"connect_timeout": 5, **parsed.get("OPTIONS", {}), "pool": pool}
    return parsed | {"ENGINE": "chatsite.postgresql"}


def _is_redis_address(url: str) -> bool:
    try:
        return url.startswith(("redis://", "rediss://", "unix://")) and urlsplit(url).port != 0
    except ValueError:
        return False


def channel_layers(url: str, secret_key: str) -> dict[str, Any]:
    """Return the CHANNEL_LAYERS setting, which is empty when there is no Redis URL."""
    if not url:
        return {}
    if not _is_redis_address(url):
        raise ImproperlyConfigured("REDIS_URL must look like redis://HOST:6379, or be unset.")
    # Redis pub/sub ignores the database number, so each site needs its own channel prefix.
    site = hashlib.sha256(f"relay {secret_key}".encode()).hexdigest()[:12]
    host = {"address": url, "socket_connect_timeout": 2, "socket_keepalive": True}
    return {
        "default": {
            "BACKEND": "channels_redis.pubsub.RedisPubSubChannelLayer",
            "CONFIG": {"hosts": [host], "prefix": f"chatsite-{site}"},
        }
    }


def site_address(name: str) -> str:
    """Return the variable as a site's address without a closing slash, or "" if it is unset."""
    url = env_text(name).rstrip("/")
    if url and not re.fullmatch(r"https?://[^/\s?#@]+", url):
        raise ImproperlyConfigured(
            f"{name} must look like https://chat.example.org, with no path after the host."
        )
    return url


@dataclass(frozen=True)
class MailServer:
    host: str = ""
    port: int = 587
    user: str = ""
    password: str = ""
    # Whether TLS is spoken from the start, or else asked for with STARTTLS.
    uses_ssl: bool = False
    uses_starttls: bool = False


def mail_server(url: str) -> MailServer:
    """Read CHATSITE_SMTP_URL. Only a server on this machine is spoken to without TLS."""
    if not url:
        return MailServer()
    # The URL may hold a password, so the error does not quote it.
    advice = "CHATSITE_SMTP_URL must look like smtp://USER:PASSWORD@HOST:587, or start with smtps."
    try:
        parts = urlsplit(url)
        port = parts.port
    except ValueError:
        raise ImproperlyConfigured(advice) from None
    if parts.scheme not in ("smtp", "smtps") or not parts.hostname:
        raise ImproperlyConfigured(advice)
    uses_ssl = parts.scheme == "smtps"
    return MailServer(
        parts.hostname,
        port or (465 if uses_ssl else 587),
        unquote(parts.username or ""),
        unquote(parts.password or ""),
        uses_ssl,
        uses_starttls=not uses_ssl and parts.hostname not in ("localhost", "127.0.0.1", "::1"),
    )


def sign_on_providers(issuer: str) -> dict[str, Any]:
    """Return django-allauth's SOCIALACCOUNT_PROVIDERS, which is empty when there is no issuer."""
    if not issuer:
        return {}
    client_id = env_text("CHATSITE_OIDC_CLIENT_ID")
    if not client_id or not issuer.startswith(("https://", "http://")):
        raise ImproperlyConfigured(
            "CHATSITE_OIDC_ISSUER must be a web address, and needs CHATSITE_OIDC_CLIENT_ID."
        )
    app = {
        "provider_id": "sso",
        "name": "Single sign-on",
        "client_id": client_id,
        "secret": env_text("CHATSITE_OIDC_CLIENT_SECRET"),
        "settings": {"server_url": issuer, "oauth_pkce_enabled": True},
    }
    return {"openid_connect": {"APPS": [app]}}
