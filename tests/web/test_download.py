"""The guard on addresses, and the limits. Nothing here contacts any address but our own servers."""

import gzip
import socket
from contextlib import closing

import pytest
from pydantic_ai import _ssrf

from conversations.exceptions import Forbidden, Invalid, TooLarge, UpstreamFailed
from conversations.web import download
from tests.support.website import Website

pytestmark = pytest.mark.any_database


@pytest.fixture
def listed(website, settings):
    settings.CHATSITE_FETCH_ALLOW = [("127.0.0.1", website.port)]
    return website


@pytest.fixture
def unlisted():
    with closing(Website()) as other:
        yield other


@pytest.fixture
def names(monkeypatch):
    """The resolver's answers, by host. Connecting to anything but loopback fails the test."""
    answers = {}
    send = _ssrf._send_request

    async def resolve(host):
        return answers[host]

    async def send_to_loopback_only(client, request):
        assert request.url.host == "127.0.0.1"
        return await send(client, request)

    monkeypatch.setattr(_ssrf, "resolve_hostname", resolve)
    monkeypatch.setattr(_ssrf, "_send_request", send_to_loopback_only)
    return answers


def test_only_a_listed_host_and_port_is_opened(listed, unlisted, names):
    assert download.download(listed.serve("/", "Hello")).data == b"Hello"
    names["localhost"] = ["127.0.0.1"]
    for url in (unlisted.serve("/", "Secret"), f"http://localhost:{listed.port}/"):
        with pytest.raises(Forbidden, match="CHATSITE_FETCH_ALLOW"):
            download.download(url)
    assert (len(listed.visits), len(unlisted.visits)) == (1, 0)


@pytest.mark.parametrize(
    "addresses",
    [["127.0.0.1"], ["10.0.0.5"], ["192.168.1.1"], ["::1"], ["::ffff:127.0.0.1"], ["fd00::1"]],
    ids=str,
)
def test_a_name_that_resolves_to_a_private_address_is_refused(unlisted, names, addresses):
    names["innocent.test"] = addresses
    with pytest.raises(Forbidden):
        download.download(f"http://innocent.test:{unlisted.port}/")
    assert unlisted.visits == []


def test_each_redirect_is_checked(listed, unlisted):
    target = listed.serve("/new", "Moved here")
    assert download.download(listed.serve("/old", status=301, Location="/new")).url == target
    with pytest.raises(Forbidden):
        download.download(listed.serve("/away", status=302, Location=unlisted.serve("/", "Secret")))
    assert unlisted.visits == []
    with pytest.raises(UpstreamFailed, match="Too many redirects"):
        download.download(listed.serve("/loop", status=302, Location="/loop"))


@pytest.mark.parametrize(
    "url",
    [
        "file:///notes.txt",
        "notes",
        "http://",
        "http://a.test/\u202ex",
        f"http://a.test/{'a' * 4_000}",
    ],
    ids=range(5),
)
def test_what_is_not_a_web_address_is_refused(url):
    with pytest.raises(Invalid):
        download.parse(url)


def test_size_is_bounded_even_if_the_page_is_compressed(listed):
    packed = gzip.compress(bytes(download.MAX_BYTES + 1), 1)
    with pytest.raises(TooLarge, match="over 25 MB"):
        download.download(listed.serve("/", packed, Content_Encoding="gzip"))


def test_a_server_that_never_answers_is_given_up_on(settings, monkeypatch):
    monkeypatch.setattr(download, "MAX_SECONDS", 0.2)
    with socket.create_server(("127.0.0.1", 0)) as silent:
        port = silent.getsockname()[1]
        settings.CHATSITE_FETCH_ALLOW = [("127.0.0.1", port)]
        with pytest.raises(UpstreamFailed, match="did not answer in time"):
            download.download(f"http://127.0.0.1:{port}/")
