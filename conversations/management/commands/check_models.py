"""The `check_models` command, which tries each connected model and prints what works."""

import asyncio
from argparse import ArgumentParser
from decimal import Decimal
from typing import Any

from django.core.management import CommandError
from rich import box
from rich.table import Column, Table
from rich.text import Text

from conversations.checks import Finding, Result, check_model
from conversations.exceptions import Invalid
from conversations.management.base import INTERRUPTED, DataCommand, console_on
from conversations.providers.catalog import Catalog
from conversations.providers.spec import ModelSpec
from conversations.providers.usage import dollars
from memory.text.cleaning import one_line

_STYLES = {Result.WORKS: "green", Result.FAILED: "bold red", Result.SKIPPED: "dim"}


class Command(DataCommand):
    help = (
        "Send a few short requests to each connected model, and print what works. Nothing is "
        "stored in any conversation. The exit status is 1 if anything fails."
    )

    def add_arguments(self, parser: ArgumentParser) -> None:
        parser.add_argument(
            "--model",
            action="append",
            metavar="KEY",
            help="check only this model, such as ollama:qwen3; may be repeated",
        )

    def handle(self, model: list[str] | None, **options: Any) -> None:
        specs = _models_to_check(Catalog.load(), model or [])
        try:
            failed = asyncio.run(self._check_all(specs))
        except KeyboardInterrupt:
            raise CommandError("Interrupted.", returncode=INTERRUPTED) from None
        if failed:
            raise CommandError(f"Not everything works with {one_line(', '.join(failed))}.")

    async def _check_all(self, specs: list[ModelSpec]) -> list[str]:
        """Print a table for each model, and return the keys of those with a failure."""
        console = console_on(self.stdout)
        failed = []
        for spec in specs:
            findings = await self._check(spec)
            console.print(Text(one_line(spec.key), "bold"))
            console.print(_table_of(findings))
            if any(finding.result == Result.FAILED for finding in findings):
                failed.append(spec.key)
        return failed

    async def _check(self, spec: ModelSpec) -> list[Finding]:
        waiting = f"Checking {one_line(spec.key)}"
        with console_on(self.stderr).status(Text(waiting)) as status:

            def show_progress(text: str) -> None:
                status.update(Text(one_line(text) or waiting))

            return [finding async for finding in check_model(spec, show_progress)]


def _models_to_check(catalog: Catalog, keys: list[str]) -> list[ModelSpec]:
    """Return the named models or, if none is named, all that users' text may be sent to."""
    specs = dict(catalog.listed)
    if catalog.summary_model:
        specs.setdefault(catalog.summary_model.key, catalog.summary_model)
    if keys:
        try:
            return [specs.get(key) or catalog.require(key) for key in dict.fromkeys(keys)]
        except Invalid as error:
            connected = ", ".join(specs) or "none"
            raise CommandError(one_line(f"{error} Connected models: {connected}.")) from error
    # Trying the built-in model downloads it, so it is left out unless the site relies on it.
    chosen = [
        spec
        for spec in specs.values()
        if not spec.is_builtin or spec.key == catalog.default_key or spec == catalog.summary_model
    ]
    if not chosen:
        raise CommandError("No model is connected. Connect one at /connect, or set a key in .env.")
    return chosen


def _table_of(findings: list[Finding]) -> Table:
    costs = [finding.cost for finding in findings if finding.cost is not None]
    total_seconds = sum(finding.seconds for finding in findings)
    table = Table(
        Column("Probe", "In all"),
        Column("Result", no_wrap=True),
        Column("Time", f"{total_seconds:.1f} s", justify="right", no_wrap=True),
        Column("Cost", dollars(sum(costs, Decimal())) if costs else "unknown", no_wrap=True),
        # Folding keeps a long address whole, where the default would cut it short.
        Column("Details", overflow="fold"),
        box=box.SIMPLE,
        show_footer=True,
    )
    for finding in findings:
        table.add_row(
            finding.probe,
            Text(finding.result_text, _STYLES[finding.result]),
            "" if finding.result == Result.SKIPPED else f"{finding.seconds:.1f} s",
            finding.cost_text,
            # A Text is never read as Rich's markup.
            Text(one_line(finding.detail)),
        )
    return table
