"""Shows the findings of a model's test as they arrive, on the Connect page and in the admin."""

import asyncio
from collections.abc import AsyncGenerator

from django.template.loader import render_to_string

from conversations import checks
from conversations.providers.spec import ModelSpec
from conversations.rendering import charts

_PROGRESS_SECONDS = 0.5


def finding_html(finding: checks.Finding) -> str:
    """Render a finding as a row of the table in `connect/findings_head.html`."""
    was_skipped = finding.result == checks.Result.SKIPPED
    context = {
        "finding": finding,
        "has_failed": finding.result == checks.Result.FAILED,
        "time": "" if was_skipped else charts.format_seconds(finding.seconds * 1000),
    }
    return render_to_string("connect/finding.html", context)


async def findings_with_progress(spec: ModelSpec) -> AsyncGenerator[checks.Finding | str]:
    """Test a model. Yield each finding and, while one is awaited, the latest progress as text."""
    progress = [""]
    # None marks the end.
    findings: asyncio.Queue[checks.Finding | None] = asyncio.Queue()

    async def run_checks() -> None:
        try:
            async for finding in checks.check_model(spec, on_progress=progress.append):
                progress.append("")
                findings.put_nowait(finding)
        finally:
            findings.put_nowait(None)

    checking = asyncio.create_task(run_checks())
    try:
        while True:
            try:
                finding = await asyncio.wait_for(findings.get(), _PROGRESS_SECONDS)
            except TimeoutError:
                yield progress[-1]
                continue
            if finding is None:
                break
            yield finding
        # If the checks themselves broke, this raises their exception.
        await checking
    finally:
        checking.cancel()
