"""Exchange records: what verification accepts, and what it catches."""

import pytest
from exchanges import CHAT, COMPLETIONS, FLAT_TOOLS, HELLO, RESPONSES, TOOLS, Api, change
from tiny_models import write_model

LONG = {"max_tokens": 40, "ignore_eos": True}
CALL = {"tool_choice": "required", "parallel_tool_calls": False}
REQUESTS = {
    "greedy": (CHAT, {"messages": HELLO, "temperature": 0, **LONG}),
    "sampled": (CHAT, {"messages": HELLO, "n": 3, "logprobs": True, "top_logprobs": 2, **LONG}),
    "streamed": (CHAT, {"messages": HELLO, "stream": True, "frequency_penalty": 1, **LONG}),
    "stopped": (COMPLETIONS, {"prompt": "a", "max_tokens": 900, "stop": ["e", " the!"]}),
    "batched": (COMPLETIONS, {"prompt": ["a b", "c\0"], "n": 2, "echo": True, "logprobs": 1}),
    "scored": (COMPLETIONS, {"prompt": "a b c", "max_tokens": 0, "prompt_logprobs": 2}),
    "tools": (CHAT, {"messages": HELLO, "tools": TOOLS, **CALL}),
    "responses": (RESPONSES, {"input": "a", "tools": FLAT_TOOLS, "stream": True, **CALL}),
}


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    return write_model(tmp_path_factory.mktemp("model"))


@pytest.fixture(scope="module")
def api(model):
    with Api(model) as api:
        yield api


@pytest.mark.parametrize("name", REQUESTS)
def test_a_true_record_matches(api, name):
    assert api.verify(api.send(*REQUESTS[name]).record)["result"] == "match"


@pytest.mark.parametrize("name", REQUESTS)
def test_a_batchs_lines_are_verified_by_generating_again(api, name):
    url, body = REQUESTS[name]
    body = {**body, "stream": False}
    answer = api.ask(url, body)
    lines = {
        "input": {"custom_id": "a", "method": "POST", "url": url, "body": body},
        "output": {"custom_id": "a", "response": {"status_code": 200, "body": answer}},
    }
    assert api.verify(lines)["result"] == "match"
    (answer["choices"][0] if "choices" in answer else answer)["digest"] = "0" * 32
    assert api.verify(lines)["field"].endswith("digest")


def test_a_record_with_token_ids_takes_one_pass(api):
    generated = api.send(*REQUESTS["sampled"])
    assert generated.steps >= 40 and api.send("/v1/verify", generated.record).steps <= 2


def test_under_drift_a_true_record_does_not_survive_being_recomputed_in_one_pass(model):
    with Api(model, 0, "drift") as drifting:
        record = drifting.send(*REQUESTS["greedy"]).record
        assert drifting.verify(record)["result"] == "differs"


def test_a_streams_record_is_that_of_the_whole_reply(api):
    url, body = REQUESTS["streamed"]
    whole = api.ask(url, {**body, "stream": False, "return_token_ids": True})
    assert {**api.send(url, body).record["response"], "id": whole["id"]} == whole


def other_token(token):
    return (token + 1) % 256


CHANGES = [
    ("response.choices.1.token_ids.17", other_token, "choices[1].token_ids[17]", 17),
    ("response.choices.0.token_ids.39", other_token, "choices[0].token_ids[39]", 39),
    ("response.choices.0.token_ids.3", lambda _: 10**9, "choices[0].token_ids[3]", 3),
    ("response.choices.0.token_ids", lambda ids: [*ids, 1], "choices[0].token_ids[40]", 40),
    ("response.choices.0.token_ids", lambda ids: ids[:9], "choices[0].message.content", None),
    ("response.choices.2.message.content", lambda s: s + ".", "choices[2].message.content", None),
    ("response.choices.0.message.tool_calls", lambda _: [], "choices[0].message.tool_calls", None),
    (
        "response.choices.0.logprobs.content.5.logprob",
        lambda logprob: logprob * (1 + 2**-23),
        "choices[0].logprobs.content[5].logprob",
        5,
    ),
    ("response.choices.0.digest", lambda digest: digest[::-1], "choices[0].digest", None),
    ("response.choices.0.finish_reason", lambda _: "stop", "choices[0].finish_reason", None),
    ("response.choices", lambda choices: choices[:2], "choices[2]", None),
    ("response.usage.total_tokens", lambda count: count + 1, "usage.total_tokens", None),
    ("response.seed", lambda seed: seed + 1, "choices[0].token_ids[0]", 0),
    ("request.messages.0.content", lambda _: "Jello", "prompt_token_ids[5]", None),
    ("request.temperature", lambda _: 9, "request", None),
]


@pytest.mark.parametrize(("path", "edit", "field", "token"), CHANGES, ids=[c[2] for c in CHANGES])
def test_one_change_is_caught_and_located(api, path, edit, field, token):
    verdict = api.verify(change(api.send(*REQUESTS["sampled"]).record, path, edit))
    assert (verdict["result"], verdict["field"], verdict.get("token")) == ("differs", field, token)


@pytest.mark.parametrize(
    "path",
    [
        *(f"choices.0.{name}" for name in ["digest", "finish_reason", "token_ids", "message"]),
        "choices.0.message.tool_calls",
        "choices.0.message.tool_calls.0.function.arguments",
        "prompt_token_ids",
        "choices",
    ],
)
def test_the_answer_and_its_proof_cannot_be_deleted(api, path):
    record = api.send(*REQUESTS["tools"]).record
    assert api.verify(without(record, f"response.{path}"))["result"] == "differs"


def without(record, path):
    parent, last = path.rsplit(".", 1)
    return change(record, parent, lambda held: {k: v for k, v in held.items() if k != last})


@pytest.mark.parametrize("path", ["usage.total_tokens", "usage", "choices.0.index"])
def test_a_record_may_lack_a_member_that_replies_have_gained(api, path):
    record = api.send(*REQUESTS["greedy"]).record
    assert api.verify(without(record, f"response.{path}"))["result"] == "match"


def test_a_schema_may_have_properties_named_like_a_replys_lists(api):
    properties = {name: {"enum": ["x"]} for name in ["logprobs", "token_ids"]}
    schema = {"type": "object", "properties": properties, "required": list(properties)}
    wanted = {"type": "json_schema", "json_schema": {"name": "a", "schema": schema}}
    record = api.send(CHAT, {"messages": HELLO, "response_format": wanted, **LONG}).record
    assert api.verify(record)["result"] == "match"


def test_a_record_from_a_client_is_held_to_the_limit_on_json_values(api):
    record = api.send(*REQUESTS["greedy"]).record
    reply = api.send("/v1/verify", {**record, "padding": [{}] * 300_000})
    assert reply.status == 400 and "JSON values" in reply.body["error"]["message"]


@pytest.mark.parametrize("name", ["sampled", "batched", "tools"])
def test_lowering_the_text_rules_lets_no_edit_through(api, name):
    record = without(api.send(*REQUESTS[name]).record, "response.text_rules")
    assert api.verify(record)["result"] == "match"
    text = {
        "sampled": "message.content",
        "batched": "text",
        "tools": "message.tool_calls.0.function.arguments",
    }[name]
    for edit in [lambda s: s + "!", lambda s: s[:-1], lambda s: s[1:], lambda _: ""]:
        assert api.verify(change(record, f"response.choices.0.{text}", edit))["result"] == "differs"


@pytest.mark.parametrize(("path", "edit"), [c[:2] for c in CHANGES], ids=[c[2] for c in CHANGES])
def test_nor_any_other_change(api, path, edit):
    record = without(api.send(*REQUESTS["sampled"]).record, "response.text_rules")
    assert api.verify(change(record, path, edit))["result"] == "differs"


def test_what_is_outside_the_promise_may_differ(api):
    record = api.send(*REQUESTS["greedy"]).record
    record["response"].update(id="x", created=5, model="renamed")
    record["response"]["usage"]["prompt_tokens_details"] = {"cached_tokens": 3}
    assert api.verify(record)["result"] == "match"


def test_one_changed_weight_is_another_model_and_cannot_pass_for_this_one(api, tmp_path):
    def nudge(weights):
        weights["model.norm.weight"][3] *= 1 + 2**-20

    with Api(write_model(tmp_path, edit=nudge)) as other:
        record = other.send(*REQUESTS["greedy"]).record
    assert api.verify(record)["result"] == "other_model"
    record["response"]["system_fingerprint"] = api.chat()["system_fingerprint"]
    assert api.verify(record)["field"] == "choices[0].digest"


@pytest.mark.parametrize("steps", [0, 1, 7])
@pytest.mark.parametrize("name", ["sampled", "streamed", "batched", "responses"])
def test_a_cancelled_exchange_is_true_as_far_as_it_goes(api, name, steps):
    record = api.send(*REQUESTS[name], cancel_after=steps).record
    assert api.verify(record)["result"] == "incomplete"
    if steps == 7:
        path = "response.token_ids.2" if name == "responses" else "response.choices.0.token_ids.2"
        assert api.verify(change(record, path, other_token))["result"] == "differs"


def test_the_recorded_context_decides_where_an_answer_ends(api, model):
    with Api(model, 48) as narrow:
        record = narrow.send(CHAT, {"messages": HELLO, "ignore_eos": True}).record
        assert record["response"]["usage"]["total_tokens"] == 48
        assert api.verify(record)["result"] == "match"
        too_long = narrow.send("/v1/verify", api.send(*REQUESTS["greedy"]).record)
        assert too_long.status == 400 and "context" in too_long.body["error"]["message"]


@pytest.mark.parametrize("body", ["{not json", {"messages": []}])
def test_a_refusal_is_recorded_and_repeated(api, body):
    record = api.send(CHAT, body).record
    assert (record["status"], record["request"]) == (400, body)
    assert api.verify(record)["result"] == "match"
    assert api.verify({**record, "status": 500})["result"] == "incomplete"


UNENFORCEABLE = {"type": "json_schema", "json_schema": {"strict": True, "schema": {"not": {}}}}


@pytest.mark.parametrize(
    "body", [{"prompt": [1] * 100_000}, {"prompt": "a", "response_format": UNENFORCEABLE}]
)
def test_so_is_the_refusal_of_a_length_or_a_schema(api, body):
    record = api.send(COMPLETIONS, body).record
    assert (record["status"], api.verify(record)["result"]) == (400, "match")
    verdict = api.verify({**record, "request": {"prompt": "a"}})
    assert verdict["result"] == "incomplete" and "accepted here" in verdict["message"]


@pytest.mark.parametrize("status", [0, 201, 400, 500])
def test_an_answer_cannot_escape_its_check_behind_another_status(api, status):
    record = {**api.send(*REQUESTS["greedy"]).record, "status": status}
    for request in [record["request"], {**record["request"], "temperature": 9}]:
        verdict = api.verify({**record, "request": request})
        assert (verdict["result"], verdict["field"]) == ("differs", "status")


@pytest.mark.parametrize("ids", ["kept", [], None])
def test_nor_by_looking_cancelled(api, ids):
    record = api.send(*REQUESTS["greedy"]).record
    choice = record["response"]["choices"][0]
    choice.update(finish_reason=None, digest=None, **({} if ids == "kept" else {"token_ids": ids}))
    choice["message"]["content"] = "forged"
    assert api.verify(record)["result"] == "differs"


def test_only_the_start_of_a_body_that_is_no_json_is_recorded(api):
    assert api.send(CHAT, "\1" * 100_000).record["request"] == "\1" * 65536


@pytest.mark.parametrize(
    "damage", [{"version": 2}, {"url": "/tokenize"}, {"request": None}, {"response": None}]
)
def test_what_is_no_record_is_refused_by_name(api, damage):
    reply = api.send("/v1/verify", {**api.send(*REQUESTS["greedy"]).record, **damage})
    assert (reply.status, reply.body["error"]["param"]) == (400, next(iter(damage)))


def test_a_streams_pieces_add_up_by_index_whatever_their_order_and_size(api):
    url, body = COMPLETIONS, {"prompt": ["a", "b", "c"], "max_tokens": 5, "stream": True}
    chunks = sorted(api.stream(url, body), key=lambda chunk: -chunk["choices"][0]["index"])
    events = [{"data": chunk} for chunk in chunks]
    record = {"version": 1, "url": url, "request": body, "status": 200, "events": events}
    assert api.verify(record)["result"] == "match"
    events += [{"data": {"choices": [{"index": 1, "text": "a" * 50}]}}] * 5000
    assert api.verify(record)["field"] == "choices[1].text"
