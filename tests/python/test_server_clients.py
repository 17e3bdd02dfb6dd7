"""The clients that people use, unchanged, against a running server."""

import json
import os
import subprocess
import sys
from typing import Annotated, Literal

import jsonschema
import openai
import pydantic
import pytest
from openapi import make_validator
from servers import CHAT, COMPLETIONS, RESPONSES, Server, chat
from tiny_models import write_model

TEMPLATE = """\
{% if tools %}<|im_start|>system
Put each call between <tool_call> and </tool_call>: {{ tools | tojson }}<|im_end|>
{% endif %}{% for message in messages %}<|im_start|>{{ message.role }}
{{ message.content or "" }}{% for call in message.tool_calls or [] %}<tool_call>
{{ call.function | tojson }}
</tool_call>{% endfor %}<|im_end|>
{% endfor %}{% if add_generation_prompt %}<|im_start|>assistant
{% endif %}"""

QUESTION = [{"role": "user", "content": "How cold is it?"}]
ASK = {"model": "gpt-4o", "messages": QUESTION}


class Place(pydantic.BaseModel):
    """Looks up the weather. Every field is bounded, so that even a random model finishes."""

    city: Literal["Oslo", "Lima"]
    days: Annotated[int, pydantic.Field(ge=1, le=14)]


class Forecast(pydantic.BaseModel):
    places: Annotated[list[Place], pydantic.Field(min_length=1, max_length=3)]
    snow: bool | None


TOOL = openai.pydantic_function_tool(Place, name="weather")
FLAT_TOOL = {"type": "function", **TOOL["function"]}
ONE_CALL = {"tool_choice": "required", "parallel_tool_calls": False}


@pytest.fixture(scope="module")
def server(tmp_path_factory):
    model = write_model(tmp_path_factory.mktemp("clients") / "tiny", template=TEMPLATE)
    with Server(model, "--default-seed", 0) as running:
        yield running


@pytest.fixture(scope="module")
def client(server):
    with openai.OpenAI(base_url=server.url, api_key="any", max_retries=0) as connected:
        yield connected


@pytest.mark.threaded
def test_a_stream_adds_up_to_the_plain_reply(client):
    options = {"max_completion_tokens": 60, "n": 2, "logprobs": True, "top_logprobs": 2}
    plain = client.chat.completions.create(**ASK, **options)
    assert plain.model == "tiny" and plain.choices[0].digest != plain.choices[1].digest
    usage = {"include_usage": True}
    chunks = list(
        client.chat.completions.create(**ASK, **options, stream=True, stream_options=usage)
    )
    for choice in plain.choices:
        parts = [each for chunk in chunks for each in chunk.choices if each.index == choice.index]
        assert "".join(part.delta.content or "" for part in parts) == choice.message.content
        logprobs = [entry for part in parts if part.logprobs for entry in part.logprobs.content]
        assert logprobs == choice.logprobs.content
        assert (parts[-1].finish_reason, parts[-1].digest) == (choice.finish_reason, choice.digest)
    assert chunks[-1].usage.total_tokens == plain.usage.total_tokens


@pytest.mark.filterwarnings("ignore:deprecated")
def test_completions_and_models(client):
    request = {"model": client.models.list().data[0].id, "prompt": "Once", "max_tokens": 30}
    text = client.completions.create(**request).choices[0].text
    chunks = client.completions.create(**request, stream=True)
    assert text and "".join(chunk.choices[0].text for chunk in chunks) == text


def test_errors_become_the_clients_exceptions(client):
    with pytest.raises(openai.BadRequestError) as refused:
        client.chat.completions.create(**ASK, top_p=7)
    assert refused.value.param == "top_p" and refused.value.request_id
    with pytest.raises(openai.NotFoundError):
        client.moderations.create(model="any", input="text")


@pytest.mark.threaded
def test_parse(client):
    parsed = (
        client.chat.completions.parse(**ASK, response_format=Forecast).choices[0].message.parsed
    )
    assert isinstance(parsed, Forecast)
    with client.chat.completions.stream(**ASK, response_format=Forecast) as stream:
        assert stream.get_final_completion().choices[0].message.parsed == parsed


@pytest.mark.threaded
def test_a_tool_loop_of_two_turns(client):
    first = client.chat.completions.create(**ASK, tools=[TOOL], **ONE_CALL).choices[0]
    [call] = first.message.tool_calls
    assert (first.finish_reason, call.function.name) == ("tool_calls", "weather")
    place = Place.model_validate_json(call.function.arguments)
    with client.chat.completions.stream(**ASK, tools=[TOOL], **ONE_CALL) as stream:
        [streamed] = stream.get_final_completion().choices[0].message.tool_calls
    assert (streamed.id, streamed.function.parsed_arguments) == (call.id, place)

    result = {"role": "tool", "tool_call_id": call.id, "content": "-3 degrees"}
    second = client.chat.completions.create(
        model="any",
        messages=[*QUESTION, first.message, result],
        tools=[TOOL],
        max_tokens=20,
        extra_body={"return_token_ids": True},
    )
    assert second.choices[0].message.content
    assert_prompt_holds(client, second.prompt_token_ids, place.city, "-3 degrees")


def assert_prompt_holds(client, tokens, *texts):
    url = str(client.base_url).removesuffix("v1/") + "detokenize"
    prompt = client.post(url, body={"tokens": tokens}, cast_to=object)["prompt"]
    assert all(text in prompt.partition(QUESTION[0]["content"])[2] for text in texts)


def test_responses(client):
    request = {"model": "any", "input": QUESTION[0]["content"]}
    plain = client.responses.create(**request, max_output_tokens=30)
    as_chat = client.chat.completions.create(**ASK, max_tokens=30).choices[0]
    assert (plain.output_text, plain.digest) == (as_chat.message.content, as_chat.digest)

    parsed = client.responses.parse(**request, text_format=Forecast).output_parsed
    assert isinstance(parsed, Forecast)
    with client.responses.stream(**request, text_format=Forecast) as stream:
        assert stream.get_final_response().output_parsed == parsed


def test_a_tool_loop_through_responses(client):
    [call] = client.responses.create(
        model="any", input=QUESTION, tools=[FLAT_TOOL], **ONE_CALL
    ).output
    place = Place.model_validate_json(call.arguments)
    result = {"type": "function_call_output", "call_id": call.call_id, "output": "-3 degrees"}
    second = client.responses.create(
        model="any",
        input=[*QUESTION, call, result],
        tools=[FLAT_TOOL],
        max_output_tokens=20,
        extra_body={"return_token_ids": True},
    )
    assert_prompt_holds(client, second.prompt_token_ids, place.city, "-3 degrees")


@pytest.fixture(scope="module")
def validate(test_data):
    return make_validator(test_data)


@pytest.mark.parametrize(
    ("path", "body"),
    [
        (CHAT, chat("hi", max_tokens=9, n=2, logprobs=True, top_logprobs=2)),
        (CHAT, chat("hi", tools=[TOOL], **ONE_CALL)),
        (RESPONSES, {"input": "hi", "max_output_tokens": 16}),
        (RESPONSES, {"input": "hi", "tools": [FLAT_TOOL], **ONE_CALL}),
    ],
)
def test_replies_and_streams_follow_the_spec(server, validate, path, body):
    whole, event = {
        CHAT: ("CreateChatCompletionResponse", "CreateChatCompletionStreamResponse"),
        RESPONSES: ("Response", "ResponseStreamEvent"),
    }[path]
    validate(server.post(path, body), whole)
    usage = {"stream_options": {"include_usage": True}} if path == CHAT else {}
    events = server.request("POST", path, {**body, "stream": True, **usage}).events()
    assert len(events) > 3
    for each in events:
        if each != "[DONE]":
            validate(each, event)


def test_other_replies_follow_the_spec(server, validate):
    validate(server.post(COMPLETIONS, {"prompt": "a", "logprobs": 2}), "CreateCompletionResponse")
    validate(server.request("GET", "/v1/models").json(), "ListModelsResponse")
    validate(server.request("POST", CHAT, {}).json(), "ErrorResponse")
    validate(server.request("GET", "/nothing").json(), "ErrorResponse")
    with pytest.raises(jsonschema.ValidationError):
        validate(server.post(COMPLETIONS, {"prompt": "a"}), "CreateChatCompletionResponse")


@pytest.mark.peer
def test_langchain(server):
    from langchain_openai import ChatOpenAI

    options = {"base_url": server.url, "api_key": "any", "model": "any", "max_retries": 0}
    brief, model = ChatOpenAI(**options, max_tokens=30), ChatOpenAI(**options)
    answer = brief.invoke("Hello")
    assert answer.content and answer.usage_metadata["output_tokens"] <= 30
    assert "".join(chunk.content for chunk in brief.stream("Hello")) == answer.content
    assert [each.content for each in brief.batch(["Hello"] * 4)] == [answer.content] * 4
    assert isinstance(model.with_structured_output(Forecast).invoke("Hello"), Forecast)
    [call] = model.bind_tools([Place], strict=True, **ONE_CALL).invoke("Hello").tool_calls
    assert Place(**call["args"])


EVALUATE = """
import json, sys
import lm_eval
from lm_eval.tasks import TaskManager

url, data = sys.argv[1:]
task = {
    "task": "sums",
    "dataset_path": "json",
    "dataset_kwargs": {"data_files": {"test": data}},
    "test_split": "test",
    "output_type": "multiple_choice",
    "doc_to_text": "question",
    "doc_to_choice": "choices",
    "doc_to_target": "label",
    "metric_list": [{"metric": "acc", "aggregation": "mean", "higher_is_better": True}],
}
runs = []
for clients in (1, 16):
    results = lm_eval.simple_evaluate(
        "local-completions",
        f"model=any,base_url={url}/completions,num_concurrent={clients}",
        tasks=[dict(task)],
        task_manager=TaskManager(include_defaults=False),
        bootstrap_iters=0,
        torch_random_seed=None,  # seeding would import torch
    )
    runs.append([sample["filtered_resps"] for sample in results["samples"]["sums"]])
print(json.dumps(runs))
"""


@pytest.mark.peer
def test_lm_eval_scores_the_same_at_concurrency_1_and_16(tmp_path):
    data = tmp_path / "sums.jsonl"
    with data.open("w") as file:
        for n in range(1, 25):
            question = "What is " + " plus ".join(map(str, range(3 * n))) + "?"
            choices = [str(sum(range(3 * n)) + error) for error in (0, 1, 10)]
            print(json.dumps({"question": question, "choices": choices, "label": 0}), file=file)

    with Server(write_model(tmp_path / "tiny")) as server:
        result = subprocess.run(
            [sys.executable, "-c", EVALUATE, server.url, data],
            env={**os.environ, "HF_HOME": str(tmp_path / "hub"), "HF_HUB_OFFLINE": "1"},
            capture_output=True,
            text=True,
        )
        assert result.returncode == 0, result.stderr
        assert server.metrics()["batch_sequences_max"] > 1
    alone, together = json.loads(result.stdout.splitlines()[-1])
    assert len({logprob for sample in alone for logprob, _ in sample}) == 24 * 3
    assert together == alone


def test_a_real_model_makes_sense(demo_model):
    class Capital(pydantic.BaseModel):
        capital: Literal["Berlin", "Paris", "Rome"]

    ask = {**chat("What is the capital of France?"), "temperature": 0, "max_tokens": 20}
    with Server(demo_model) as server, openai.OpenAI(base_url=server.url, api_key="any") as client:
        assert "Paris" in client.chat.completions.create(**ask).choices[0].message.content
        parsed = client.chat.completions.parse(**ask, response_format=Capital)
        assert parsed.choices[0].message.parsed.capital == "Paris"
