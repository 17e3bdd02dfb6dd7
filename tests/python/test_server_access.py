"""Who may use a server: web pages, host names and keys."""

import sys
from pathlib import Path

import pytest
from servers import CHAT, Server, chat, read_reply

pytestmark = pytest.mark.threaded

SHORT = chat("hello", max_tokens=2)
PAGE = "https://app.example"
PREFLIGHT = {
    "Access-Control-Request-Method": "POST",
    "Access-Control-Request-Headers": "authorization, x-stainless-os",
}


@pytest.fixture(scope="module")
def server(tiny):
    flags = ["--allow-origin", "HTTPS://App.Example:443/", "--allow-origin", "tauri://localhost"]
    with Server(tiny, *flags, "--allow-host", "llm.example") as running:
        yield running


@pytest.mark.parametrize(
    "origin",
    [
        "https://other.example",
        "null",
        "http://app.example",
        "https://app.example:8443",
        "https://app.example.other.example",
        "http://localhost:1",
        "http://localhost.other.example:{port}",
    ],
)
def test_a_foreign_page_is_refused(server, origin):
    headers = {"Origin": origin.format(port=server.address[1]), "Content-Type": "text/plain"}
    for reply in [
        server.request("POST", CHAT, SHORT, headers),
        server.request("OPTIONS", CHAT, None, headers | PREFLIGHT),
    ]:
        assert reply.error(403)["code"] == "origin_not_allowed"
        assert "Access-Control-Allow-Origin" not in reply.headers


def test_a_foreign_page_may_link_to_the_server_but_not_embed_it(server):
    for destination, status in [("document", 200), ("image", 403), ("iframe", 403)]:
        headers = {"Sec-Fetch-Site": "cross-site", "Sec-Fetch-Dest": destination}
        assert server.request("GET", "/v1/models", None, headers).status == status


@pytest.mark.parametrize(
    "host",
    ["other.example:8000", "127.0.0.1.other.example", "notlocalhost", "localhost@a", "[::2]"],
)
def test_a_foreign_name_is_refused_on_loopback(server, host):
    for headers in [{"Host": host}, {"Host": host, "Origin": PAGE}]:
        error = server.request("GET", "/v1/models", None, headers).error(403)
        assert error["code"] == "host_not_allowed" and "--allow-host" in error["message"]


@pytest.mark.parametrize(
    "host", ["localhost:1", "LOCALHOST.", "a.localhost", "127.0.0.2:1", "[::1]:1", "llm.example:81"]
)
def test_its_own_names_and_pages_are_answered(server, host):
    for headers in [{"Host": host}, {"Host": host, "Origin": f"http://{host}"}]:
        assert server.request("POST", CHAT, SHORT, headers).status == 200


def test_a_health_check_needs_no_host(server):
    with server.connect() as connection:
        connection.sendall(b"GET /health HTTP/1.0\r\n\r\n")
        assert read_reply(connection).status == 200


def test_beyond_loopback_any_name_will_do_but_no_foreign_page(tiny):
    with Server(tiny, "--host", "0.0.0.0") as exposed:
        for host, origin, status in [
            ("box.example", None, 200),
            ("192.0.2.1:80", None, 200),
            ("192.0.2.1:81", "http://192.0.2.1:81", 200),
            ("192.0.2.1:81", "http://192.0.2.2:81", 403),
            ("rebound.example", "http://rebound.example", 403),
        ]:
            headers = {"Host": host} | ({"Origin": origin} if origin else {})
            assert exposed.request("POST", CHAT, SHORT, headers).status == status


@pytest.mark.parametrize("origin", [PAGE, "tauri://localhost"])
def test_an_allowed_page_can_read_replies_streams_and_errors(server, origin):
    for body, status in [(SHORT, 200), ({**SHORT, "stream": True}, 200), ({}, 400)]:
        reply = server.request("POST", CHAT, body, {"Origin": origin})
        assert reply.status == status
        assert reply.headers.get_all("Access-Control-Allow-Origin") == [origin]


def test_with_a_key_the_key_decides_and_a_preflight_needs_none(tiny):
    with Server(tiny, "--api-key", "sesame", "--allow-origin", PAGE) as locked:
        reply = locked.request("OPTIONS", CHAT, None, {"Origin": PAGE, **PREFLIGHT})
        assert reply.status == 204
        assert reply.headers["Access-Control-Allow-Origin"] == PAGE
        assert reply.headers["Access-Control-Allow-Methods"] == "POST"
        assert reply.headers["Access-Control-Allow-Headers"] == "authorization, x-stainless-os"
        locked.request("POST", CHAT, SHORT, {"Origin": PAGE}).error(401)

        foreign = {"Origin": "https://other.example", "Host": "other.example"}
        reply = locked.request("POST", CHAT, SHORT, {**foreign, "Authorization": "Bearer sesame"})
        assert reply.status == 200 and "Access-Control-Allow-Origin" not in reply.headers


def test_a_star_allows_all(tiny):
    with Server(tiny, "--allow-origin", "*", "--allow-host", "*") as anyone:
        reply = anyone.request("POST", CHAT, SHORT, {"Origin": "null", "Host": "other.example"})
        assert (reply.status, reply.headers["Access-Control-Allow-Origin"]) == (200, "null")


@pytest.mark.parametrize(
    ("flag", "value"),
    [
        ("--allow-origin", "app.example"),
        ("--allow-origin", "https://app.example/chat"),
        ("--allow-origin", ""),
        ("--allow-host", "http://llm.example"),
    ],
)
def test_what_no_request_could_match_is_refused(samebits, tiny, flag, value):
    result = samebits("serve", "-m", tiny, flag, value, "--", "true", status=2)
    assert f"{flag} needs" in result.stderr


def test_an_empty_key_in_the_environment_opens_nothing(samebits, tiny):
    result = samebits("serve", "-m", tiny, "--", "true", env={"SAMEBITS_API_KEY": ""}, status=2)
    assert "SAMEBITS_API_KEY is empty" in result.stderr


def test_each_key_lets_in_and_has_a_prefix_cache_of_its_own(tiny):
    def cached_tokens(key):
        body = chat("a private document " * 20, max_tokens=1)
        reply = server.request("POST", CHAT, body, {"Authorization": f"Bearer {key}"})
        assert reply.status == 200
        return reply.json()["usage"]["prompt_tokens_details"]["cached_tokens"]

    with Server(tiny, "--api-key", "first", "--api-key", "second") as server:
        hits = [cached_tokens(key) > 0 for key in ["first", "second", "first", "second"]]
        assert hits == [False, False, True, True]
        server.request("GET", "/audit", None, {"Authorization": "Bearer third"}).error(401)


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
def test_a_key_does_not_stay_in_the_list_of_processes(tiny):
    with Server(tiny, "--api-key=sesame") as server:
        arguments = Path(f"/proc/{server.process.pid}/cmdline").read_bytes()
    assert b"--api-key=" in arguments and b"sesame" not in arguments
