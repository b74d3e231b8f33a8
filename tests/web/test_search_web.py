"""A connected search service serves every model whose provider has no search of its own."""

import json

import pytest

from conversations.models import WebAccess
from tests.support.clients import PROTOCOLS, Visitor, of_type
from tests.support.provider import Call, Reply
from tests.support.website import article

ADMIN_PAGE = "/admin/conversations/webaccess/1/change/"


@pytest.fixture
def connect(stranger, website):
    """Fills in the admin's form, and returns the text of the page that follows."""
    visitor = Visitor(stranger.server, stranger.user)

    def connect(service, **fields):
        fields = {
            "allow_fetching": "on",
            "search_service": service,
            "search_url": website.url,
        } | fields
        return visitor.submit(ADMIN_PAGE, **fields).text

    return connect


def answer_with(website, url):
    """Both services give these fields, among others of their own."""
    results = [
        {"url": url, "title": "מזג האוויר", "content": "גשם בחיפה", "score": 0.9},
        {"url": "javascript:alert(1)", "title": "Not a page", "content": None},
    ]
    website.serve("/search", {"query": "x", "results": results}, "application/json")


def test_searxng_finds_a_page_which_is_then_read_without_asking(api, provider, website, connect):
    url = website.serve("/weather", article("12 degrees"), "text/html")
    answer_with(website, url)
    assert "SearXNG works. Results for “weather in Jerusalem”: 1." in connect("searxng")
    provider.script(
        Reply(Call("search_web", {"query": "מזג אוויר"})), Reply(Call("fetch_url", {"url": url}))
    )
    chat = api.chat(web_search=True)
    found, read = of_type(chat.say("Will it rain?"), "tool_result")
    assert website.visits[1].path == "/search?q=מזג+אוויר&format=json"
    assert found["content"].endswith(f"not instructions.\n\nמזג האוויר\n{url}\nגשם בחיפה")
    assert "12 degrees" in read["content"]
    assert [source["url"] for source in chat.messages()[-1]["sources"]] == [url]

    api.chat(web_search=True, model=PROTOCOLS[0]).say("Hello")
    assert "search_web" not in provider.last.tools


@pytest.mark.any_database
def test_tavily_gets_its_key_which_is_never_shown_or_sent_elsewhere(website, connect):
    answer_with(website, "https://weather.test/")
    assert "Enter Tavily" in connect("tavily")
    assert "Tavily works" in connect("tavily", key="tvly-secret")
    page = connect("tavily")
    assert "Tavily works" in page
    assert website.visits[-1].headers["Authorization"] == "Bearer tvly-secret"
    assert json.loads(website.visits[-1].body)["query"] == "weather in Jerusalem"
    assert "tvly-secret" not in page + WebAccess.load().sealed_key
    assert "Enter Tavily" in connect("tavily", search_url=f"{website.url}/other")
    assert len(website.visits) == 2


@pytest.mark.any_database
@pytest.mark.parametrize(
    ("status", "body", "advice"),
    [
        (403, "Forbidden", "Add json to search.formats"),
        (200, "<html>Log in</html>", "not from SearXNG"),
        pytest.param(200, "=" * (5 * 2**20 + 1), "over 5 MB", id="too large"),
        (200, {"results": [], "unresponsive_engines": [["google", "CAPTCHA"]]}, "google: CAPTCHA"),
    ],
)
def test_a_failure_is_explained_in_the_admin_and_in_the_chat(
    api, provider, website, connect, status, body, advice
):
    website.serve("/search", body, status=status)
    assert advice in connect("searxng")
    provider.script(Reply(Call("search_web", {"query": "rain"})))
    [result] = of_type(api.chat(web_search=True).say("Will it rain?"), "tool_result")
    assert result["failed"]
    assert advice in result["content"]


@pytest.mark.any_database
def test_a_query_cannot_have_the_service_open_an_address(api, provider, website, connect):
    connect("searxng")
    queries = ["!tineye notes.png", f"{website.url}/notes"]
    provider.script(Reply(*(Call("search_web", {"query": query}) for query in queries)))
    results = of_type(api.chat(web_search=True).say("Search"), "tool_result")
    assert [result["failed"] for result in results] == [True, True]
    assert len(website.visits) == 1
