"""Time, in Chromium, opening a long conversation, jumping back, and typing during a reply."""

import shutil
import time
from statistics import median

from playwright.sync_api import Page, sync_playwright

from benchmarks.loading import load_long
from benchmarks.site import running_site, session_key_for
from benchmarks.streams import p95
from conversations.models import Message
from tests.support.browser import send
from tests.support.provider import Reply

_ROUNDS = 9
# This script records the delay from each key press to the end of the frame that shows it.
_TIME_KEYS = """() => {
    window.delays = [];
    addEventListener("keydown", ({ timeStamp }) => {
        requestAnimationFrame(() => setTimeout(() => delays.push(performance.now() - timeStamp)));
    });
}"""


def time_to_open(page: Page, path: str, selector: str) -> float:
    """Return the milliseconds from opening the path to the first frame that shows `selector`."""
    page.goto("about:blank")
    started = time.perf_counter()
    page.goto(path)
    page.wait_for_selector(selector)
    page.evaluate("() => new Promise(requestAnimationFrame)")
    milliseconds = (time.perf_counter() - started) * 1000
    page.wait_for_timeout(300)
    return milliseconds


def typing_delays(page: Page) -> list[float]:
    """Type a few sentences, and return the delay of each key in milliseconds."""
    page.evaluate("delays.length = 0")
    page.keyboard.type("the quick brown fox " * 6, delay=60)
    return page.evaluate("delays")


def load_turns_above(page: Page, count: int) -> None:
    """Scroll up until the page has this many turns, and then back to the end."""
    while page.locator(".turn").count() < count:
        page.evaluate("document.getElementById('scroller').scrollTop = 0")
        page.wait_for_timeout(200)
    page.evaluate("document.getElementById('to-latest').click()")


def report(label: str, delays: list[float]) -> None:
    print(f"A key with {label}: median {median(delays):.0f} ms, p95 {p95(delays):.0f} ms")


def main() -> None:
    with running_site() as (api, provider), sync_playwright() as playwright:
        short = load_long(api, 20)
        long = load_long(api, 10_000, compacted=True)
        tenth = Message.objects.filter(turn__conversation_id=long.id).order_by("id")[9]
        program = shutil.which("chromium") or shutil.which("chromium-headless-shell")
        browser = playwright.chromium.launch(executable_path=program)
        context = browser.new_context(base_url=api.server.url)
        session = session_key_for(api.user)
        context.add_cookies([{"name": "sessionid", "value": session, "url": api.server.url}])
        page = context.new_page()

        visits = [
            (f"/c/{short.id}", ".turn"),
            (f"/c/{long.id}", ".turn"),
            (f"/c/{long.id}?message={tenth.id}", ".found"),
        ]
        rounds = [[time_to_open(page, *visit) for visit in visits] for _ in range(_ROUNDS)]
        short_ms, long_ms, jump_ms = map(median, zip(*rounds, strict=True))
        print(f"Opening: {short_ms:.0f} ms with 20 messages, {long_ms:.0f} ms with 10,000")
        print(f"Ratio: {long_ms / short_ms:.2f}. Jump to the tenth message: {jump_ms:.0f} ms")

        chunks = ["**word** " if index % 60 else "end.\n\n" for index in range(5_000)]
        medians = []
        for label, chat, turns in (("an empty chat", api.chat(), 0), ("500 messages", long, 250)):
            page.goto(f"/c/{chat.id}")
            load_turns_above(page, turns)
            page.evaluate(_TIME_KEYS)
            report(f"{label}, at rest", typing_delays(page))
            provider.script(Reply(*chunks, gap=0.002))
            send(page, "Write at length")
            page.wait_for_selector(".open-block")
            during = typing_delays(page)
            assert page.locator("#stop").is_visible(), "The reply ended before the typing did"
            chat.post("/stop")
            report(f"{label}, during a 5,000-chunk reply", during)
            medians.append(median(during))
        print(f"Ratio of the medians during a reply: {medians[1] / medians[0]:.2f}")


if __name__ == "__main__":
    main()
