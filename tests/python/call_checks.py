"""What the tests of the forms of calls share."""

import json

from exchanges import CHAT, HELLO


def described(kind, **more):
    return {"type": kind, "description": "It.", **more}


STOP = described("object", properties={"at": described("number"), "name": described("string")})
SCHEMA = {
    "type": "object",
    "properties": {
        "city": described("string"),
        "code": described("string"),
        "count": described("string"),
        "days": described("integer"),
        "metric": described("boolean"),
        "note": described(["string", "null"]),
        "stops": described("array", items=STOP),
    },
    "required": ["city"],
}


def tool(name, parameters=None, **more):
    function = {"name": name, "description": "Does it.", **more}
    if parameters is not None:
        function["parameters"] = parameters
    return {"type": "function", "function": function}


TOOLS = [tool("weather", SCHEMA), tool("clock", {"type": "object", "properties": {}})]


def read(api, answer, **body):
    """The parts of a model's `answer` as (kind or tool, value), and whether the mask allows it."""
    found = api.send(CHAT, {"messages": HELLO, **body}, answer=answer)
    assert not hasattr(found, "refusal"), found.refusal
    assert found.whole == found.bytewise and found.ended
    parts = [next(iter(part.items())) for part in found.whole]
    words = ("reasoning", "text")
    return [(k, v if k in words else json.loads(v)) for k, v in parts], found.allowed
