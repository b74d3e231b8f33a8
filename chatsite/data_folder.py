"""The folder that holds the database and the generated secrets."""

import secrets
from pathlib import Path

from django.core.exceptions import ImproperlyConfigured
from filelock import FileLock
from platformdirs import user_data_path

# Its presence keeps a forgotten DATABASE_URL from bringing the old SQLite data back into use.
MOVED = "moved-to-postgresql"


def prepare(configured: str, checkout: Path | None) -> Path:
    default = checkout / "data" if checkout else user_data_path("chatsite", appauthor=False)
    folder = Path(configured).expanduser().resolve() if configured else default
    try:
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    except OSError as error:
        raise ImproperlyConfigured(
            f"Cannot use {folder} as the data folder ({error.strerror}). Set CHATSITE_DATA_DIR."
        ) from error
    return folder


def stored_secret(path: Path) -> str:
    """The secret in this file, which is generated if there is none yet."""
    try:
        with FileLock(path.with_name("secrets.lock")):
            path.touch(mode=0o600)
            if not (secret := path.read_text().strip()):
                secret = secrets.token_urlsafe(40)
                path.write_text(secret)
    except OSError as error:
        raise ImproperlyConfigured(f"Cannot read or write {path}: {error.strerror}.") from error
    return secret
