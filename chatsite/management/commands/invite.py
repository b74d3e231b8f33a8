"""The `invite` command, which prints a one-time link."""

from argparse import ArgumentParser
from datetime import timedelta
from typing import Any

from django.conf import settings
from django.contrib.auth.models import Group, User
from django.core.exceptions import ValidationError
from django.core.management import CommandError
from django.core.validators import validate_email

from conversations.management.base import DataCommand, between, user_named
from conversations.models import Invitation
from conversations.models.invitation import DEFAULT_DAYS, MAX_DAYS

# Where `serve` listens unless it is told otherwise.
_USUAL_ADDRESS = "http://127.0.0.1:8000"


class Command(DataCommand):
    help = "Print a link with which one person can create an account. Set CHATSITE_SITE_URL first."

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument("--email", default="", help="The address that the account gets.")
        parser.add_argument("--group", action="append", help="A group that the account joins.")
        parser.add_argument(
            "--days",
            type=between(1, MAX_DAYS),
            default=DEFAULT_DAYS,
            help=f"How long the link works. The default is {DEFAULT_DAYS}.",
        )
        parser.add_argument(
            "--reset", metavar="USERNAME", help="Make the link set this user's password instead."
        )

    def handle(
        self, email: str, group: list[str] | None, days: int, reset: str | None, **options: Any
    ) -> None:
        if not User.objects.exists():
            raise CommandError("The site has no owner yet. Run `serve`, or `createsuperuser`.")
        if reset and (email or group):
            raise CommandError("--email and --group are for a new account, not for --reset.")
        if email:
            try:
                validate_email(email)
            except ValidationError as error:
                raise CommandError(f"{email!r} is not an email address.") from error
        groups = Group.objects.filter(name__in=group or ())
        if unknown := set(group or ()) - {one.name for one in groups}:
            raise CommandError(f"There is no group named {min(unknown)!r}.")
        user = user_named(reset) if reset else None
        if user and not user.is_active:
            raise CommandError(f"The account {reset!r} is switched off.")
        invitation, path = Invitation.issue(
            timedelta(days=days), email=email, resets=user, may_reset_staff=True
        )
        invitation.groups.set(groups)
        self.stdout.write((settings.CHATSITE_SITE_URL or _USUAL_ADDRESS) + path)
