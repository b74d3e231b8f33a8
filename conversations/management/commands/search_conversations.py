"""The `search_conversations` command, which runs the site's search from a terminal."""

import asyncio
import json
from argparse import ArgumentParser
from dataclasses import asdict
from typing import Any

from django.core.management import CommandError
from django.core.serializers.json import DjangoJSONEncoder
from rich.text import Text

from conversations.management.base import DataCommand, between, console_on, user_named
from conversations.services import search as search_service
from memory.text.cleaning import one_line, printable

# A new process must first start the model and read the user's vectors.
_SECONDS_FOR_MEANING = 60


class Command(DataCommand):
    help = "Search one user's conversations, best match first."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("query")
        parser.add_argument("--user", required=True)
        parser.add_argument(
            "--limit",
            type=between(1, search_service.MAX_RESULTS),
            default=search_service.DEFAULT_RESULTS,
        )
        parser.add_argument("--json", action="store_true", help="print what the API returns")

    def handle(self, query: str, user: str, limit: int, **options: Any) -> None:
        if len(query) > search_service.MAX_QUERY_CHARACTERS:
            raise CommandError(
                f"A query may have {search_service.MAX_QUERY_CHARACTERS:,} characters."
            )
        owner_id = user_named(user).id
        found = asyncio.run(
            search_service.search(owner_id, query, limit, seconds_for_meaning=_SECONDS_FOR_MEANING)
        )
        if found.fell_back:
            self.stderr.write("The embedding model did not answer, so only words were matched.")
        results = found.items
        if options["json"]:
            items = [asdict(result) for result in results]
            self.stdout.write(json.dumps({"items": items}, cls=DjangoJSONEncoder))
            return
        console = console_on(self.stdout)
        for result in results:
            link = f"/c/{result.conversation_id}?message={result.message_id}"
            heading = f"{result.created_at:%Y-%m-%d}  {one_line(result.title)}  "
            console.print(Text.assemble((heading, "bold"), (link, "dim")), soft_wrap=True)
            pieces = (
                (printable(text), "yellow" if is_match else "")
                for text, is_match in result.pieces()
            )
            console.print(Text.assemble(f"  {result.role}: ", *pieces), soft_wrap=True)
        if not results:
            console.print("Nothing was found.")
