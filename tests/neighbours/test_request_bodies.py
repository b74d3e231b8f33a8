from concurrent.futures import ThreadPoolExecutor

import httpx2
import psutil
import pytest

from tests.support.clients import Visitor

pytestmark = pytest.mark.any_database


def pieces(megabytes):
    return (b"=" * 2**20 for _ in range(megabytes))


def test_large_bodies_without_a_login_are_refused_and_never_held(own_api):
    api = own_api()
    api.get("/settings")
    process = psutil.Process(api.server.process.pid)
    before = process.memory_info().rss
    logins = [{}, {"Authorization": "Bearer wrong"}, {"Cookie": "sessionid=wrong"}]

    def post(number):
        url = f"{api.server.url}/api/attachments?name=a.txt"
        return httpx2.post(url, content=pieces(31), headers=logins[number % 3], timeout=60)

    with ThreadPoolExecutor(6) as pool:
        responses = list(pool.map(post, range(6)))
    assert {response.status_code for response in responses} == {401}
    assert "Log in" in responses[0].json()["detail"]
    assert responses[0].headers["WWW-Authenticate"] == "Bearer"
    assert process.memory_info().rss - before < 25 * 2**20


def test_a_cookie_that_is_not_utf8_does_not_get_a_large_body_past_the_check(server):
    headers = {b"Cookie": b"name=caf\xe9"}
    response = httpx2.post(f"{server.url}/login", content=pieces(2), headers=headers)
    assert response.status_code == 401


def test_a_large_body_with_a_login_arrives_whole(api):
    assert api.upload("a.txt", pieces(2)).json()["size"] == 2 * 2**20
    browser = Visitor(api.server, api.user)
    browser.get("/")
    headers = {"X-CSRFToken": browser.cookies["csrftoken"]}
    sent = browser.post("/api/attachments?name=b.txt", content=b"-" * 1_100_000, headers=headers)
    assert sent.json()["size"] == 1_100_000
