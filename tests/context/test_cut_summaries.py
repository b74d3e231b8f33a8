"""A summary is not accepted from a server that read only part of what it was to summarise."""

import pytest

from conversations.compaction.backoff import Backoff
from conversations.compaction.summary_writer import Asking, SummaryWriter
from conversations.models import ProviderKind
from conversations.providers.endpoint import Endpoint
from conversations.providers.spec import ModelSpec
from conversations.token_count import Calibration
from tests.support.provider import Reply
from tests.support.provider.responses import KEY
from tests.support.server import run

pytestmark = pytest.mark.any_database

FACTS = [f"The hive number {number} stands beside the old olive tree." for number in range(150)]


def summarise(provider, kind, *, stated_window, real_window):
    """Returns the requests that the server read whole."""
    read_whole = []

    def respond(request):
        if request.tokens <= real_window:
            read_whole.append(request.text)
        request.tokens = min(request.tokens, real_window)
        return Reply("They keep bees.")

    async def go_on():
        pass

    provider.respond = respond
    endpoint = Endpoint(ProviderKind(kind), f"{provider.url}/v1", KEY)
    writer = SummaryWriter(
        ModelSpec(f"{kind}:small", endpoint, window=stated_window),
        budget=8000,
        calibration=Calibration(),
        previous="",
        script="LATIN",
    )
    writer.add(FACTS)
    asking = Asking(True, Backoff(), on_wait=lambda text: None, before_request=go_on)
    while writer.has_unread:
        run(writer.read_piece(asking))
    return read_whole


@pytest.mark.parametrize(("stated_window", "real_window"), [(2000, 2000), (32000, 1000)])
def test_a_piece_that_was_cut_is_read_again_in_halves(provider, stated_window, real_window):
    summarise(provider, "local", stated_window=stated_window, real_window=real_window)
    first, second, *_rest = provider.received
    assert FACTS[0] in second.text
    assert len(second.text) < len(first.text) * 0.6


def test_every_turn_is_read_by_a_server_that_cuts_at_its_window(provider):
    read = "".join(summarise(provider, "local", stated_window=1000, real_window=1000))
    assert [fact for fact in FACTS if fact not in read] == []


def test_a_low_count_from_a_hosted_provider_is_not_a_cut(provider):
    summarise(provider, "groq", stated_window=32000, real_window=1000)
    assert len(provider.received) == 1
