"""A real model uses a tool, through OpenAI's client."""

import json

import openai
import pytest
from locations import download_model
from servers import Server

CITY = {"type": "string", "description": "The city's name."}
PARAMETERS = {"type": "object", "properties": {"city": CITY}, "required": ["city"]}
FUNCTION = {"name": "get_temperature", "description": "The temperature in a city now."}
TOOLS = [{"type": "function", "function": {**FUNCTION, "parameters": PARAMETERS}}]


@pytest.mark.real_model
@pytest.mark.peer
def test_granite_completes_a_tool_loop():
    model = download_model("ibm-granite/granite-4.0-350m")
    messages = [{"role": "user", "content": "What is the temperature in Oslo now?"}]
    ask = {"model": "granite", "tools": TOOLS, "temperature": 0, "max_tokens": 48}
    with Server(model) as server, openai.OpenAI(base_url=server.url, api_key="any") as client:
        with client.chat.completions.stream(messages=messages, **ask) as stream:
            first = stream.get_final_completion().choices[0]
        [call] = first.message.tool_calls
        assert (first.finish_reason, call.function.name) == ("tool_calls", "get_temperature")
        assert json.loads(call.function.arguments) == {"city": "Oslo"}

        result = {"role": "tool", "tool_call_id": call.id, "content": '{"celsius": 17}'}
        messages += [first.message, result]
        second = client.chat.completions.create(messages=messages, **ask).choices[0]
        assert second.finish_reason == "stop" and "17" in second.message.content
