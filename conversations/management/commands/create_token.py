"""The `create_token` command, which issues an API token without the web page."""

from argparse import ArgumentParser
from typing import Any

from conversations.management.base import DataCommand, user_named
from conversations.models import ApiToken


class Command(DataCommand):
    help = "Print a new API token for a user. It is stored hashed and cannot be shown again."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("username")
        parser.add_argument(
            "--scope",
            choices=ApiToken.Scope.values,
            default=ApiToken.Scope.FULL.value,
            help="With `memory`, the token works only at /mcp. The default is `full`.",
        )

    def handle(self, username: str, scope: str, **options: Any) -> None:
        owner = user_named(username)
        self.stdout.write(ApiToken.issue(owner.id, "create_token", ApiToken.Scope(scope)))
