import gc
import sys
import threading
import webbrowser
from argparse import ArgumentParser
from typing import Any

from django.conf import settings
from django.core.management import BaseCommand, CommandError, call_command
from django.db import DatabaseError, connection
from filelock import FileLock, Timeout

from chatsite import first_run
from conversations.models import ProviderKind
from conversations.providers import embeddings
from conversations.providers.catalog import Catalog
from conversations.refusals import Refusal

_EVERY_ADDRESS = ("0.0.0.0", "::")
# Long enough for a server that is shutting down to finish.
_SECONDS_TO_WAIT_FOR_FOLDER = 5


class Command(BaseCommand):
    help = "Bring the database up to date, then serve Chatsite."
    requires_system_checks: list[str] = []

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--host", default="127.0.0.1", help="default: %(default)s")
        parser.add_argument("--port", type=int, default=8000, help="default: %(default)s")
        parser.add_argument("--workers", type=int, default=1, help="default: %(default)s")
        parser.add_argument("--no-browser", action="store_true", help="never open a browser")

    def handle(self, host: str, port: int, workers: int, no_browser: bool, **options: Any) -> None:
        if not 0 <= port <= 65535:
            raise CommandError("--port must be between 0 and 65535.")
        if workers != 1:
            raise CommandError(
                "--workers must be 1: workers would need Redis to share running turns, "
                "and this release does not use it."
            )
        try:
            with FileLock(settings.DATA_DIR / "serve.lock", timeout=_SECONDS_TO_WAIT_FOR_FOLDER):
                self._serve(host, port, opens_browser=not no_browser and sys.stdout.isatty())
        except Timeout as error:
            raise CommandError(
                f"Another Chatsite server is using {settings.DATA_DIR}. "
                "Stop it, or set CHATSITE_DATA_DIR to another folder."
            ) from error

    def _serve(self, host: str, port: int, *, opens_browser: bool) -> None:
        from chatsite.server import ChatServer
        from conversations.turns import lifecycle

        try:
            call_command("migrate", interactive=False, verbosity=0)
        except DatabaseError as error:
            raise CommandError(
                f"Cannot use the database in {settings.DATA_DIR}: {error}"
            ) from error
        lifecycle.close_all_left_running()
        _require_known_models()
        setup_path = first_run.setup_path()
        connection.close()

        name = "127.0.0.1" if host in _EVERY_ADDRESS else f"[{host}]" if ":" in host else host
        by_any_name = host in _EVERY_ADDRESS and not settings.CHATSITE_ALLOWED_HOSTS
        settings.ALLOWED_HOSTS = [*settings.ALLOWED_HOSTS, "*" if by_any_name else name]

        def announce(actual_port: int) -> None:
            address = f"http://{name}:{actual_port}"
            self.stdout.write(f"Chatsite is running at {address}/ (Ctrl-C stops it)")
            self.stdout.write(f"Its data is in {settings.DATA_DIR}")
            if setup_path:
                link = address + setup_path
                self.stdout.write(f"\nCreate your account with this one-time link:\n\n  {link}\n")
                if opens_browser:
                    threading.Thread(target=webbrowser.open, args=[link], daemon=True).start()
            self.stdout.flush()

        server = ChatServer(host, port, announce)
        # What was imported lives for good, and a full collection would walk it all every time.
        gc.freeze()
        server.run()
        if server.failure:
            raise CommandError(
                f"Cannot listen on {host}:{port} ({server.failure}). Try another --port or --host."
            )


def _require_known_models() -> None:
    catalog = Catalog.load()
    found = {
        "CHATSITE_MODEL": catalog.get(""),
        "CHATSITE_SUMMARY_MODEL": catalog.errand_model,
        "CHATSITE_EMBEDDING_MODEL": catalog.embedding_model,
    }
    for name, spec in found.items():
        if getattr(settings, name) and spec is None:
            raise CommandError(
                f"{name} is {getattr(settings, name)!r}. It must be PROVIDER:NAME, where PROVIDER "
                f"is one of {', '.join(ProviderKind.values)}, or a prefix set in the admin."
            )
    try:
        if catalog.embedding_model:
            embeddings.require_able(catalog.embedding_model)
    except Refusal as refusal:
        raise CommandError(f"CHATSITE_EMBEDDING_MODEL cannot be used. {refusal}") from refusal
