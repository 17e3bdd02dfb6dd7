"""What the tests of the command line share."""

import json
import os
import pty
import select
import subprocess

from locations import BUILD

PROGRAM = BUILD / "samebits"


def completion(custom_id, prompt="Hello", **parameters):
    body = {"prompt": prompt, "max_tokens": 6, **parameters}
    return {"custom_id": custom_id, "method": "POST", "url": "/v1/completions", "body": body}


def chat(custom_id, messages, **parameters):
    body = {"messages": messages, **parameters}
    return {"custom_id": custom_id, "method": "POST", "url": "/v1/chat/completions", "body": body}


def to_jsonl(lines):
    return "".join((line if isinstance(line, str) else json.dumps(line)) + "\n" for line in lines)


def from_jsonl(text):
    return [json.loads(line) for line in text.split("\n")[:-1]]


def first_choice(result):
    return result["response"]["body"]["choices"][0]


def edit_json(path, **changes):
    path.write_text(json.dumps({**json.loads(path.read_text()), **changes}))


def always_says(token):
    """An `edit` for a Llama's write_model(), after which `token` is always the likeliest."""

    def edit(weights):
        weights["model.embed_tokens.weight"][:, 0] = 1000
        weights["model.norm.weight"][0] = 1
        weights["lm_head.weight"][token, 0] = 10

    return edit


class Terminal:
    """The program on a terminal of its own."""

    def __init__(self, *arguments):
        self.descriptor, device = pty.openpty()
        self.process = subprocess.Popen(
            [PROGRAM, *map(str, arguments)],
            stdin=device,
            stdout=device,
            stderr=device,
            env={**os.environ, "TERM": "xterm", "LC_ALL": "C"},
            start_new_session=True,  # libedit passes a SIGINT on to its whole process group
        )
        os.close(device)

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self.process.wait()
        os.close(self.descriptor)

    def type(self, text):
        os.write(self.descriptor, text.encode())

    def read(self, until=None):
        """What it shows up to these bytes, or to its end."""
        shown = b""
        while until is None or until not in shown:
            assert select.select([self.descriptor], [], [], 120)[0], shown
            try:
                piece = os.read(self.descriptor, 4096)
            except OSError:
                piece = b""
            if not piece:
                assert until is None, shown
                break
            shown += piece
        return shown
