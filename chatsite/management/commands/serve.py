"""The `serve` command, which migrates the database, checks the settings and runs the server.

With several workers, this process only supervises them. Each worker runs the same command again,
with the hidden --socket and --folder options.
"""

import gc
import os
import socket
import sys
import threading
import webbrowser
from argparse import SUPPRESS, ArgumentParser
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import TYPE_CHECKING, Any

from django.conf import settings
from django.core.exceptions import ImproperlyConfigured
from django.core.management import BaseCommand, CommandError, call_command
from django.db import DatabaseError, connection
from filelock import FileLock, Timeout
from twisted.internet.error import CannotListenError

from chatsite import config, workers
from chatsite.accounts import first_run
from conversations import tools
from conversations.exceptions import ServiceError
from conversations.management.base import is_migrated
from conversations.models import ProviderKind
from conversations.providers import embeddings
from conversations.providers.catalog import Catalog
from conversations.runtime import tasks
from conversations.services import recovery
from conversations.tools import custom

if TYPE_CHECKING:
    from chatsite.server import ChatServer

_MAX_WORKERS = 64
_WILDCARD_ADDRESSES = ("0.0.0.0", "::")
# This is long enough for a server that is shutting down to release the data folder.
_SECONDS_TO_WAIT_FOR_FOLDER = 5


class Command(BaseCommand):
    help = "Bring the database up to date, then serve Chatsite."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
        parser.add_argument("--port", type=int, default=8000, help="default: %(default)s")
        parser.add_argument("--workers", type=int, default=1, help="default: %(default)s")
        parser.add_argument("--no-browser", action="store_true", help="never open a browser")
        # A worker is given the file descriptor of the listening socket.
        parser.add_argument("--socket", type=int, dest="descriptor", help=SUPPRESS)
        # A worker is also given the supervisor's working directory, so that a relative path to a
        # model or an MCP server means the same in both.
        parser.add_argument("--folder", help=SUPPRESS)

    def handle(self, host: str, port: int, descriptor: int | None, **options: Any) -> None:
        worker_count = options["workers"]
        _check_options(port, worker_count)
        url_host = _host_in_urls(host)
        if host in _WILDCARD_ADDRESSES and not settings.CHATSITE_ALLOWED_HOSTS:
            # Other computers may reach this server by any name, and none was configured.
            settings.ALLOWED_HOSTS = [*settings.ALLOWED_HOSTS, "*"]
        else:
            settings.ALLOWED_HOSTS = [*settings.ALLOWED_HOSTS, url_host]
        if descriptor is not None:
            os.chdir(options["folder"])
            self._run_as_worker(socket.socket(fileno=descriptor))
            return

        opens_browser = not options["no_browser"] and sys.stdout.isatty()
        with _lock_data_folder():
            setup_path = _prepare_site()
            announce = partial(self._announce, url_host, setup_path, opens_browser)
            if worker_count == 1:
                _serve_in_this_process(host, port, announce)
            else:
                _serve_with_workers(host, port, worker_count, announce)

    def _announce(self, host: str, setup_path: str | None, opens_browser: bool, port: int) -> None:
        """Print where the site is running, and the set-up link if there is no account yet."""
        address = f"http://{host}:{port}"
        self.stdout.write(f"Chatsite is running at {address}/ (Ctrl-C stops it)")
        also = "" if connection.vendor == "sqlite" else ", and in PostgreSQL"
        self.stdout.write(f"Its data is in {settings.DATA_DIR}{also}")
        if setup_path:
            link = address + setup_path
            self.stdout.write(f"\nCreate your account with this one-time link:\n\n  {link}\n")
            if opens_browser:
                threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
        self.stdout.flush()

    def _run_as_worker(self, listening: socket.socket) -> None:
        """Serve on the supervisor's socket until the supervisor stops this process or exits."""
        server = _new_server()
        server.adopt(listening)

        def stop_with_supervisor() -> None:
            # This read returns only when the supervisor's end of the pipe closes.
            os.read(sys.stdin.fileno(), 1)
            server.stop_from_thread()

        def report_ready() -> None:
            threading.Thread(target=stop_with_supervisor, daemon=True).start()
            print(workers.READY, flush=True)
            # The supervisor reads no more of stdout, so a tool's `print` would fill the pipe.
            os.dup2(sys.stderr.fileno(), sys.stdout.fileno())

        server.serve(report_ready)


def _check_options(port: int, worker_count: int) -> None:
    if not 0 <= port <= 65535:
        raise CommandError("--port must be between 0 and 65535.")
    if not 1 <= worker_count <= _MAX_WORKERS:
        raise CommandError(f"--workers must be between 1 and {_MAX_WORKERS}.")
    if worker_count > 1 and not settings.REDIS_URL:
        raise CommandError(
            "More than one worker needs Redis: without it, a page on one worker would not "
            "see a reply that another is writing. Set REDIS_URL."
        )
    if worker_count > 1 and sys.platform == "win32":
        raise CommandError("Windows cannot share a socket. Start several servers behind a proxy.")


def _host_in_urls(host: str) -> str:
    """Return the host to write in a URL for a server that listens on this address."""
    if host in _WILDCARD_ADDRESSES:
        return "127.0.0.1"
    is_ipv6 = ":" in host
    return f"[{host}]" if is_ipv6 else host


def _is_only_server() -> bool:
    """Only servers that share both PostgreSQL and Redis may run side by side."""
    return not settings.REDIS_URL or connection.vendor == "sqlite"


@contextmanager
def _lock_data_folder() -> Iterator[None]:
    """Keep other servers out of the data folder during the block, unless they may share it."""
    if not _is_only_server():
        yield
        return
    try:
        lock = FileLock(settings.DATA_DIR / "serve.lock")
        held = lock.acquire(tasks.scaled(_SECONDS_TO_WAIT_FOR_FOLDER))
    except Timeout as error:
        raise CommandError(
            f"Another Chatsite server is using {settings.DATA_DIR}. "
            "Stop it, or set CHATSITE_DATA_DIR to another folder."
        ) from error
    with held:
        yield


def _prepare_site() -> str | None:
    """Migrate the database, recover from a crash, and check the models and custom tools.

    Returns the path of the set-up page, or None if an account exists.
    """
    moved_marker = settings.DATA_DIR / config.MOVED_TO_POSTGRESQL
    if connection.vendor == "sqlite" and moved_marker.exists():
        raise CommandError(
            "This site was moved to PostgreSQL, so set DATABASE_URL. To use SQLite again, without "
            f"anything said since, delete {moved_marker}."
        )
    try:
        with FileLock(settings.DATA_DIR / "migrate.lock"):
            if not is_migrated():
                call_command("migrate", interactive=False, verbosity=0)
    except DatabaseError as error:
        where = f"in {settings.DATA_DIR}" if connection.vendor == "sqlite" else "at DATABASE_URL"
        raise CommandError(f"Cannot use the database {where}: {error}") from error
    if _is_only_server():
        recovery.recover_as_only_server()
    _require_known_models()
    try:
        custom.load(tools.BUILT_IN_NAMES)
    except ImproperlyConfigured as error:
        raise CommandError(str(error)) from error
    setup_path = first_run.setup_path()
    connection.close()
    return setup_path


def _new_server() -> "ChatServer":
    """Create the server. Its module is imported late, because that installs Twisted's reactor."""
    from chatsite.server import ChatServer

    # Imported objects are permanent, so keep full garbage collections from scanning them.
    gc.freeze()
    return ChatServer()


def _cannot_listen(host: str, port: int, cause: object) -> CommandError:
    return CommandError(f"Cannot listen on {host}:{port} ({cause}). Try another --port or --host.")


def _serve_in_this_process(host: str, port: int, announce: Callable[[int], None]) -> None:
    server = _new_server()
    try:
        actual_port = server.listen(host, port)
    except CannotListenError as error:
        raise _cannot_listen(host, port, error.socketError) from error
    server.serve(partial(announce, actual_port))


def _serve_with_workers(host: str, port: int, count: int, announce: Callable[[int], None]) -> None:
    try:
        listening = workers.bind(host, port)
    except OSError as error:
        raise _cannot_listen(host, port, error) from error
    with listening:
        actual_port = listening.getsockname()[1]
        if not workers.supervise(listening, host, count, partial(announce, actual_port)):
            raise CommandError("A worker could not start. Its error is above.")


def _require_known_models() -> None:
    """Raise CommandError if a model setting has an unknown provider, or cannot embed."""
    catalog = Catalog.load()
    spec_by_setting = {
        "CHATSITE_MODEL": catalog.get(""),
        "CHATSITE_SUMMARY_MODEL": catalog.summary_model,
        "CHATSITE_EMBEDDING_MODEL": catalog.embedding_model_in_setting,
    }
    for name, spec in spec_by_setting.items():
        if getattr(settings, name) and spec is None:
            raise CommandError(
                f"{name} is {getattr(settings, name)!r}. It must be PROVIDER:NAME, where PROVIDER "
                f"is one of {', '.join(ProviderKind.values)}, or a prefix set in the admin."
            )
    try:
        if catalog.embedding_model_in_setting:
            embeddings.require_embedding_support(catalog.embedding_model_in_setting)
    except ServiceError as error:
        raise CommandError(f"CHATSITE_EMBEDDING_MODEL cannot be used. {error}") from error
