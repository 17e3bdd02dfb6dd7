"""Valid inputs for fuzz_user_file.c and fuzz_response.c. Each starts with its reader's number."""

import json

from exchanges import CHAT, HELLO


def _lines(*records):
    return "".join(f"{json.dumps(record, ensure_ascii=False)}\n" for record in records)


def _events(*events):
    return "".join(f"data: {e if isinstance(e, str) else json.dumps(e)}\n\n" for e in events)


def _head(content_type, *lines):
    return "\r\n".join(["HTTP/1.1 200 OK", f"Content-Type: {content_type}", *lines, ""])


RECORDS = [{"a": ['é😀"]', -1.5e-7]}, {"b": {}}]
BATCH = [
    {"custom_id": "a", "method": "POST", "url": CHAT, "body": {"messages": HELLO}},
    {"custom_id": 1, "body": {"prompt": "a", "seed": 2}},
    {"custom_id": "1", "body": {"input": "a"}},
]
CASES = [
    {"question": "a", "answer": "b\n#### 1,000"},
    {"id": 1, "messages": HELLO, "expected": {"a": [1.0]}},
    {"custom_id": "b", "body": {"prompt": "a"}, "expected": "(?i)is (.)", "grader": "regex"},
    {"prompt": "a", "stop": "b", "grader": "none"},
]
RUNS = [{"text": "a", "answer": "a", "correct": correct} for correct in (True, False)]
RESULTS = {"version": 1, "settings": {}, "cases": [{"id": name, "runs": RUNS} for name in "ab"]}
GAPS = [
    {"group": "a", "gaps": [0.1, 2, None, 0], "changes": [-0.2, 0.01, None], "flips": [0]},
    {"group": "b", "gaps": [0.4, 0], "changes": [0.1, 1e-3], "flips": []},
]
CASSETTE = {
    "version": 1,
    "method": "POST",
    "url": f"{CHAT}?a=%C3%A9&a=b+c",
    "request": {"user": "a", "messages": [{"name": "b"}], "a": {"b": [1.0]}},
    "status": 200,
}
LOGGED = {"version": 1, "url": CHAT, "response": {"id": "a"}, "engine": {}, "previous": "0" * 64}

USER_FILES = [
    ("0", r'[0, -1.5E+3, 9223372036854775808, "\u0000\ud83d\ude00\/é", {"": null}, true, false]'),
    ("0", RECORDS),
    ("1", _lines(*RECORDS)),
    ("1", "\ufeff" + json.dumps(RECORDS, indent=1)),
    ("1", "\r\n\r\n".join(json.dumps(record, indent=1) for record in RECORDS)),
    ("1", _lines(*RECORDS).encode("utf-16")),
    ("1", ("\ufeff" + _lines(*RECORDS)).encode("utf-16-be")),
    ("2", _lines(*BATCH)),
    ("2", BATCH),
    ("3", "a\n\nb c\n"),
    ("3", json.dumps(["a", "b"], indent=1)),
    ("3", _lines("a", *BATCH[:2])),
    ("4", RESULTS),
    ("5", _lines(*CASES), 'It is -$1{,}000.50e1, or {"a": [1]}.'),
    ("5", 'question;A;B;answer\n"a\n""b""";x;y;B\nc;;;2,5\n', "The answer is (B), or 1 1/2."),
    ("6", _lines(*GAPS)),
    ("7", {**CASSETTE, "response": {"a": 1}}),
    ("7", {**CASSETTE, "events": [{"event": "a", "id": "1", "data": "b\nc"}, {"data": {}}]}),
    ("7", {**CASSETTE, "headers": {"A": "b"}, "response_encoding": "base64", "response": "/w=="}),
    ("8", _lines(LOGGED)),
    ("8", _lines(LOGGED, LOGGED)[:-9]),
]

TOP = [{"token": "b", "logprob": -0.9}, {"token": "é", "bytes": [195], "logprob": -0.5}]
LOGPROBS = {"content": [{**TOP[1], "top_logprobs": TOP}]}
MESSAGE = {"content": "a b", "reasoning": "c", "tool_calls": [{"function": {"name": "f"}}]}
ANSWER = {
    "model": "m",
    "choices": [{"message": MESSAGE, "logprobs": LOGPROBS, "finish_reason": "stop"}],
    "usage": {"completion_tokens": 2, "prompt_tokens_details": {"cached_tokens": 1}},
}
PLAIN_LOGPROBS = {"tokens": ["b"], "token_logprobs": [-1], "top_logprobs": [{"b": -1, "c": -2}]}
PLAIN_ANSWER = {"choices": [{"text": "b", "logprobs": PLAIN_LOGPROBS}]}
STREAM = _events(
    {"choices": [{"index": 0, "delta": {"content": [{"text": "a"}]}, "logprobs": LOGPROBS}]},
    {"choices": [{"index": 0, "delta": {}, "finish_reason": "length"}]},
    "[DONE]",
)
NAMED_EVENTS = "\ufeff:\r\nevent: message_start\rid: 1\rdata: a\rdata\r\r" + _events(
    {"type": "response.completed"}
)
SECRET = "0123456789abcdef"
FORM = "application/x-www-form-urlencoded"
UPLOAD = (
    '--b\r\nContent-Disposition: form-data; name="a"\r\n\r\nb\r\n'
    '--b\r\nContent-Disposition: form-data; name=a; filename="c"\r\n\r\nd\r\n--b--\r\n'
)
HASH = "0a" * 20
FILES = ["m-Q4_0.gguf", "a/m-Q8_0-00001-of-00002.gguf", "mmproj-Q8_0.gguf", "../m.Q8_0.gguf"]
LISTING = {"sha": HASH, "siblings": [{"rfilename": name} for name in FILES]}
LOOKUP = _head(
    "application/json", f"X-Repo-Commit: {HASH}", f'ETag: W/"{HASH}"', "X-Linked-Size: 1"
)

RESPONSES = [
    ("0", ANSWER, STREAM),
    ("0", PLAIN_ANSWER, ANSWER),
    ("3", {"model": "m", "data": [{"index": i, "embedding": [0.5, -1]} for i in (1, 0)]}),
    ("1", f"key={SECRET}&a=%ff", "", {"api_key": "a"}, _head("application/json"), [SECRET, 1.0]),
    ("1", "", FORM, "a=b+c&a=%C3%A9&token=d", _head("text/event-stream"), STREAM),
    ("1", "", "multipart/form-data; boundary=b", UPLOAD, _head("text/event-stream"), NAMED_EVENTS),
    ("1", "a", "", b"\xff", _head("a/b", "Content-Disposition: attachment"), b"\xff\x00"),
    ("2", "a/b:Q8_0", LOOKUP, LISTING),
    ("2", f"a/b@{HASH}:q4_0", LOOKUP, LISTING),
]
