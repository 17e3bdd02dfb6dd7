"""What a cassette must not hold, where a key may go, and who may use the proxy."""

import base64
import gzip
import json
import sys
from urllib.parse import quote, urlencode

import pytest
from proxies import Proxy, Upstream, cassettes, chunked, record, replayed, send, whole
from servers import CHAT, chat

KEY = "sk-test-0123456789abcdefghij"
FORM = {"Content-Type": "application/x-www-form-urlencoded"}


def stored_text(folder):
    return "".join(path.read_text() for path in folder.iterdir())


def test_no_credential_reaches_a_cassette_or_the_log(tmp_path):
    secrets = [f"{KEY}-{n}" for n in range(8)]

    def echo(received):
        reply = {"number": 1, "seen": [received.path, *received.headers.values()]}
        return whole(reply, Set_Cookie=secrets[7])

    def request(keys):
        headers = {"Authorization": f"Bearer {keys[2]}", "x-api-key": keys[3], "Cookie": keys[4]}
        body = {"tools": [{"authorization": keys[6]}]}
        return "POST", f"{CHAT}?api-key={keys[5]}&page_token=7", body, headers

    with Upstream(echo) as upstream:
        url = f"http://user:{secrets[0]}@{upstream.host}/v1?key={secrets[1]}"
        with Proxy(tmp_path, url) as proxy:
            assert send(proxy, request(secrets)).status == 200
            log = proxy.log()
    (received,) = upstream.received
    basic = base64.b64encode(f"user:{secrets[0]}".encode()).decode()
    assert received.headers["Authorization"] == f"Basic {basic}"
    assert received.headers["x-api-key"] == secrets[3]
    assert received.path == f"{CHAT}?key={secrets[1]}&api-key={secrets[5]}&page_token=7"
    (cassette,) = cassettes(tmp_path).values()
    assert KEY not in json.dumps(cassette) + log and basic not in json.dumps(cassette)
    assert cassette["url"] == CHAT + "?page_token=7"
    assert replayed(tmp_path, [request("abcdefgh")]) == [1]


def bodies_with(secret):
    server = {"type": "mcp", "server_url": f"https://tools.example/sse?v=2&api_key={secret}"}
    return [
        {"mcp_servers": [{"name": "files", "authorization_token": secret}]},
        {"login": {"user": "ann", "Password": secret}},
        {"refresh_token": secret, "token": secret, "githubToken": secret},
        {"aws_secret_access_key": secret, "aws_session_token": secret},
        {"data_sources": [{"authentication": {"type": "api_key", "key": secret}}]},
        {"tools": [{"headers": {"X-Auth-Token": secret, "Cookie": f"id={secret}"}}]},
        {"tools": [{"headers": [{"name": "X-Api-Key", "value": secret}]}]},
        {"tools": [server]},
        {"api_keys": [secret], "properties": {"client_secret": secret}},
        chat(f"Open (https://files.example/a.pdf?sig={secret}), please."),
        chat(f"The store is at postgres://ann:{secret}@db.example/shop."),
        {"messages": [{"role": "tool", "content": json.dumps({"access_token": secret})}]},
    ]


def test_one_rule_keeps_secrets_out_of_json_forms_and_urls(tmp_path):
    def requests(secret):
        packed = gzip.compress(json.dumps({"packed": 1, "password": secret}).encode())
        return [
            *bodies_with(secret),
            ("POST", f"/v1/a?authorization_token={secret}", f"a=1&session_token={secret}", FORM),
            ("POST", "/v1/b", f"next=https%3A%2F%2Fa.example%2F%3Ftoken%3D{secret}", FORM),
            ("POST", "/v1/c", f'{{"bias": NaN, "password": "{secret}"}}'),
            ("POST", "/v1/d", packed, {"Content-Encoding": "gzip"}),
        ]

    with Upstream() as upstream, Proxy(tmp_path, upstream.url) as proxy:
        numbers = [send(proxy, request).json()["number"] for request in requests("hunter2")]
    assert [json.loads(r.body) for r in upstream.received[:-4]] == bodies_with("hunter2")
    assert "hunter2" not in stored_text(tmp_path)
    assert "a.pdf?sig=<scrubbed>), please." in stored_text(tmp_path)
    assert replayed(tmp_path, requests(KEY)) == numbers


def hidden_in(secret):
    link = f"https://a.example/?v=1&token={secret}"
    twice = json.dumps({"output": json.dumps({"password": secret, "n": "é"})})
    texts = [
        f"Back at https://app.example/done?code={secret}&state=1 now.",
        f"https://a.example/?api%5Fkey={secret}",
        f"https://a.example/?user%5Bpassword%5D=%26{secret}",
        f"See https://b.example/?next={quote(link, safe='')}&lang=en",
        "https://c.example/?" + urlencode({"to": "https://b.example/?" + urlencode({"to": link})}),
        f"https://b.example/?next=https://ann:{secret}@a.example/",
        "https://b.example/?" + urlencode({"config": json.dumps({"api_key": secret})}),
        twice,
        json.dumps(twice),
        json.dumps({"api_keys": ["first", secret], "acme_keys": [secret], "next": "kept"}),
    ]
    names = ["openrouter_key", "groqKey", "pwd", "pass", "db_pass", "DB_PWD", "auth_code"]
    return [
        *map(chat, texts),
        *({name: secret} for name in names),
        {"acme_keys": [secret]},
        {"env": [{"name": "ACME_KEY", "value": secret}]},
        {"grant_type": "authorization_code", "code": secret},
    ]


def test_a_secret_goes_under_any_name_and_any_layers_of_encoding(tmp_path):
    def requests(key):
        fields = f"code={key}&acme_key={key}"
        return [*hidden_in(key), ("GET", f"/v1/a?{fields}", None), ("POST", "/v1/b", fields, FORM)]

    numbers = [reply.json()["number"] for reply in record(tmp_path, requests(KEY))]
    assert KEY not in stored_text(tmp_path)
    stored = [cassette.get("request") for cassette in cassettes(tmp_path).values()]
    assert chat(json.dumps({"output": '{"password": "<scrubbed>", "n": "\\u00e9"}'})) in stored
    assert "token%3D<scrubbed>&lang=en" in stored_text(tmp_path) and "kept" in stored_text(tmp_path)
    assert replayed(tmp_path, requests(KEY[::-1])) == numbers


@pytest.mark.parametrize("exact", [{}, {"exact": True}])
def test_an_old_cassette_that_holds_such_a_secret_still_replays(tmp_path, exact):
    old = [{"url": CHAT, "request": body} for body in hidden_in(KEY)]
    old += [{"method": "GET", "url": f"/v1/a?code={KEY}&acme_key=sk<scrubbed>", "request": None}]
    for number, cassette in enumerate(old):
        cassette |= {"version": 1, "status": 200, "response": {"number": number}, **exact}
        (tmp_path / f"{number}.json").write_text(json.dumps(cassette))
    asked = [*hidden_in(KEY), ("GET", f"/v1/a?code={KEY}&acme_key={KEY}", None)]
    assert replayed(tmp_path, asked) == list(range(len(old)))


def test_an_old_cassette_that_holds_a_secret_still_replays(tmp_path):
    old = [{"url": CHAT, "request": body} for body in bodies_with(KEY)]
    fields = {"a": "1", "session_token": KEY}
    old += [{"url": f"/v1/a?hf_token={KEY}", "request_encoding": "form", "request": fields}]
    old += [{"url": CHAT, "request": {"password": KEY, "prompt": f"Is {KEY} strong?"}}]
    for number, cassette in enumerate(old):
        cassette |= {"version": 1, "status": 200, "response": {"number": number}}
        (tmp_path / f"{number}.json").write_text(json.dumps(cassette))
    form = ("POST", f"/v1/a?hf_token={KEY}", f"a=1&session_token={KEY}", FORM)
    asked = [*bodies_with(KEY), form, old[-1]["request"]]
    assert replayed(tmp_path, asked) == list(range(len(old)))


def test_what_only_sounds_like_a_secret_stays(tmp_path):
    long = "a-long-word-of-2-dozen-bytes"
    schema = {
        "properties": {name: {"type": "string", "title": long} for name in ("password", "token")},
        "$defs": {"ApiKey": {"enum": [long]}},
        "dependentRequired": {"password": ["token"]},
        "required": ["password", "api_key"],
    }
    call = {"type": "tool_use", "name": "press", "input": {"key": long, "token": "if"}}
    body = chat("My password is hunter2; sorted(a, key=len)?", max_tokens=3, token_ids=[1])
    body |= {"schema": schema, "page_token": long, "eos_token": "</s>", "prompt_cache_key": long}
    body |= {"metadata": {"key": "value"}, "filter": {"key": long, "value": "x"}, "call": call}
    body |= {"history": [{"token": "a", "logprob": -1}, {"type": "thinking", "signature": long}]}
    body |= dict.fromkeys(["sort_key", "s3_key", "Idempotency-Key", "code"], long)
    body |= {"label_key": "created_at_descending", "first_pass": "A draft", "pass": 2, "bypass": ""}
    body |= {"PWD": "/home/ann/projects/shop", "link": "https://a.example/?code=US&q=100%25"}
    body |= {
        "nested": json.dumps({"a": json.dumps({"schema": schema["properties"], "code": long})})
    }
    answer = {
        "logprobs": {"content": [{"token": long}], "top_logprobs": [{" password": -1}]},
        "stream": [{"token": "Hi"}, {"token": {"id": 1, "text": "Hi"}}],
        "content": "Call https://api.example/?api_key=YOUR_KEY",
        "call": call | {"input": {"password": "made up"}},
        "usage": {"total_tokens": 3, "cost_per_token": "0.01"},
    }
    record(tmp_path, [body], answer=lambda _: whole(answer))
    (cassette,) = cassettes(tmp_path).values()
    assert (cassette["request"], cassette["response"]) == (body, answer)
    assert "scrubbed" not in cassette


def test_a_secret_in_a_reply_reaches_the_client_and_not_the_cassette(tmp_path):
    issued = {
        "access_token": KEY + "-a",
        "client_secret": {"value": KEY + "-b", "expires_at": 5},
        "url": f"https://store.example/a.png?X-Amz-Signature={KEY}-c",
        "content": f"You sent {KEY}-sent.",
    }
    event = f"data: {json.dumps({'response': issued})}\n\n".encode()
    replies = [
        whole(issued, X_Session_Token=KEY, Link=f"</v1/a?api_key={KEY}>"),
        chunked([event]),
        whole(gzip.compress(json.dumps(issued).encode()), Content_Encoding="gzip"),
        whole(f"scope=a&access_token={KEY}".encode(), content_type=FORM["Content-Type"]),
    ]
    asked = [{"n": n, "password": KEY + "-sent"} for n in range(len(replies))]
    live = record(tmp_path, asked, answer=lambda received: replies[received.number - 1])
    assert live[0].json() == live[1].events()[0]["response"] == live[2].json() == issued
    assert live[0].headers["X-Session-Token"] == KEY and live[3].body == replies[3][2][0]
    assert KEY not in stored_text(tmp_path)
    with Proxy(tmp_path) as proxy:
        for body in asked[0], asked[2]:
            assert proxy.post(CHAT, body)["client_secret"] == {
                "value": "<scrubbed>",
                "expires_at": 5,
            }


@pytest.mark.parametrize("named_by", ["OPENAI_BASE_URL", "--api-key-env"])
def test_the_key_goes_to_its_own_url_where_a_program_sent_none(tmp_path, named_by):
    headers = [{}, {"Authorization": "Bearer own"}, {"Origin": "http://page.example"}]
    flags = ["--allow-origin", "http://page.example"]
    with Upstream(lambda received: whole([received.headers["Authorization"]])) as upstream:
        env = {"OPENAI_API_KEY": KEY, "OPENAI_BASE_URL": f"http://{upstream.host}/other"}
        if named_by == "--api-key-env":
            env, flags = {"OPENAI_API_KEY": "OpenAI's", "OTHER": KEY}, [*flags, named_by, "OTHER"]
        with Proxy(tmp_path, upstream.url, *flags, env=env) as proxy:
            echoes = [proxy.request("GET", "/v1/models", headers=each).json() for each in headers]
            proxy.request("GET", "/v1/models?key=own")
    sent = [received.headers["Authorization"] for received in upstream.received]
    assert sent == [f"Bearer {KEY}", "Bearer own", None, None]
    assert echoes[0] == ["Bearer <scrubbed>"] and KEY not in stored_text(tmp_path)


def test_openais_key_goes_to_no_stranger_and_a_401_says_so(tmp_path):
    headers = [{}, {"Authorization": f"Bearer {KEY}"}, {"X-Api-Key": KEY}]
    with (
        Upstream(lambda _: whole({"error": {"message": "No key."}}, 401)) as upstream,
        Proxy(tmp_path, upstream.url, env={"OPENAI_API_KEY": KEY}) as proxy,
    ):
        replies = [proxy.request("GET", "/v1/models", headers=each) for each in headers]
    assert not any(KEY in str(received.headers) for received in upstream.received)
    for reply in replies:
        message = reply.json()["error"]["message"]
        assert reply.status == 401 and message.startswith("No key.")
        assert "OPENAI_API_KEY was not sent" in message and "--api-key-env" in message


# As a client library does, it sends OPENAI_API_KEY to whatever OPENAI_BASE_URL names.
CLIENT = """
import http.client, os
link = http.client.HTTPConnection(os.environ["OPENAI_BASE_URL"].split("/")[2])
link.request("GET", "/v1/models", None, {"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]})
link.getresponse()
"""


def test_a_command_gets_the_named_key_in_place_of_the_one_that_it_sends(samebits, tmp_path):
    def run(openai_key, *flags):
        return samebits(
            *("proxy", "--cassettes", tmp_path, "--upstream", upstream.url, *flags),
            *("--", sys.executable, "-S", "-c", CLIENT),
            env={"OPENAI_API_KEY": openai_key, "OTHER": "other"},
        ).stderr

    with Upstream(lambda _: whole(b"No.", 401, "text/plain")) as upstream:
        assert "OPENAI_API_KEY was not sent" in run(KEY)
        for openai_key in KEY, "":
            assert "check the key in OTHER" in run(openai_key, "--api-key-env", "OTHER")
    sent = [received.headers["Authorization"] for received in upstream.received]
    assert sent == [None, "Bearer other", "Bearer other"]


def test_a_web_page_gets_in_only_by_its_name_whatever_the_upstream_allows(tmp_path):
    page, stranger = {"Origin": "http://page.example"}, {"Origin": "http://stranger.example"}
    flags = ["--allow-origin", page["Origin"], "--allow-host", "proxy.example"]
    with Upstream(lambda _: whole({}, Access_Control_Allow_Origin="*")) as upstream:
        with Proxy(tmp_path, upstream.url) as proxy:
            for headers in page, {"Host": "proxy.example"}:
                assert proxy.request("POST", CHAT, {}, headers).status == 403
            assert not upstream.received
            assert "Access-Control-Allow-Origin" not in proxy.request("POST", CHAT, {}).headers
        with Proxy(tmp_path, upstream.url, *flags) as proxy:
            assert proxy.request("POST", CHAT, {}, stranger).status == 403
            assert proxy.request("POST", CHAT, {}, {"Host": "proxy.example"}).status == 200
            for body in {}, {"new": 1}:
                headers = proxy.request("POST", CHAT, body, page).headers
                assert headers.get_all("Access-Control-Allow-Origin") == [page["Origin"]]


def test_each_of_many_secrets_goes_with_its_echoes(tmp_path):
    signatures = [f"{n * 2654435761 % 2**32:08x}" * 3 for n in range(1, 30_001)]
    files = [{"url": f"https://files.example/a?sig={s}", "etag": f"({s})"} for s in signatures]
    record(tmp_path, [{}], answer=lambda _: whole({"first": signatures[-1], "files": files}))
    (cassette,) = cassettes(tmp_path).values()
    hidden = {"url": "https://files.example/a?sig=<scrubbed>", "etag": "(<scrubbed>)"}
    assert cassette["response"] == {"first": "<scrubbed>", "files": [hidden] * len(files)}


def test_properties_named_as_a_calls_members_are_still_a_schema(tmp_path):
    login = {"properties": {"password": {"description": "As typed", "enum": ["a", "b"]}}}
    body = {"schema": {"properties": {"name": {"type": "string"}, "input": login}}}
    record(tmp_path, [body])
    (cassette,) = cassettes(tmp_path).values()
    assert cassette["request"] == body and "scrubbed" not in cassette


def test_a_key_goes_from_a_tools_headers_in_any_form(tmp_path):
    def bodies(key):
        forms = [{"X-Acme-Key": key}, [["X-Acme-Key", key]], {"X-User": f"Bearer {key}"}]
        return [
            *({"tools": [{"headers": headers}]} for headers in forms),
            chat(f"curl -H 'Authorization: Bearer {key}' for the Bearer responsibilities"),
            chat(f'{{"url": "https://files.example/a?v=1\\u0026token={key}"}}'),
            {"secret_value": key, "client_assertion": key},
        ]

    record(tmp_path, bodies(KEY))
    assert KEY not in stored_text(tmp_path) and "responsibilities" in stored_text(tmp_path)
    assert replayed(tmp_path, bodies(KEY[::-1])) == [1, 2, 3, 4, 5, 6]
