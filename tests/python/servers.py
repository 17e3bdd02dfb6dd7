"""Starts `samebits serve` on a free loopback port, and talks to it with the standard library."""

import contextlib
import http.client
import json
import os
import socket
import subprocess
import tempfile
import time
from dataclasses import dataclass
from pathlib import Path
from urllib.parse import urlsplit

from locations import BUILD

CHAT, COMPLETIONS, RESPONSES = "/v1/chat/completions", "/v1/completions", "/v1/responses"
PATIENCE = 300  # seconds; only a broken server takes this long


def wait_until(condition, patience=PATIENCE):
    deadline = time.monotonic() + patience
    while not condition():
        assert time.monotonic() < deadline, "the condition never came true"
        time.sleep(0.01)


def chat(text, **parameters):
    return {"model": "any", "messages": [{"role": "user", "content": text}], **parameters}


def parse_events(stream):
    """The JSON of each server-sent event, and "[DONE]" as it is."""
    data = [line[6:] for line in stream.split(b"\n") if line.startswith(b"data: ")]
    return ["[DONE]" if item == b"[DONE]" else json.loads(item) for item in data]


def encode_request(path, body, version="1.1", headers=""):
    data = json.dumps(body).encode()
    head = f"POST {path} HTTP/{version}\r\nHost: localhost\r\nContent-Length: {len(data)}\r\n"
    return f"{head}{headers}\r\n".encode() + data


@dataclass
class Reply:
    status: int
    headers: http.client.HTTPMessage
    body: bytes

    def json(self):
        return json.loads(self.body)

    def events(self):
        return parse_events(self.body)

    def error(self, status):
        """Checks the status and OpenAI's shape, and returns the error object."""
        assert self.status == status, self.body
        assert self.headers["Content-Type"] == "application/json"
        error = self.json()["error"]
        assert set(error) == {"message", "type", "param", "code"}
        assert error["message"] and error["type"]
        return error


def read_reply(connection):
    response = http.client.HTTPResponse(connection)
    response.begin()
    return Reply(response.status, response.headers, response.read())


class NotStarted(AssertionError):
    def __init__(self, status, log):
        super().__init__(f"exit status {status}: {log}")
        self.status, self.log = status, log


class Server:
    """As a context manager, it checks that the server ends cleanly: a sanitizer's report shows."""

    def __init__(self, model, *flags, env=None, limits=None):
        threads = (
            [] if any(str(flag).startswith("--threads") for flag in flags) else ["--threads=1"]
        )
        self.start(["serve", "-m", model, "--port", 0, *threads, *flags], env, limits)

    def start(self, arguments, env, limits):
        self._log = tempfile.NamedTemporaryFile()  # noqa: SIM115
        command = [BUILD / "samebits", *arguments]
        if limits:
            command = ["sh", "-c", f'ulimit {limits} && exec "$@"', "sh", *command]
        self.process = subprocess.Popen(
            list(map(str, command)),
            stdout=subprocess.PIPE,
            stderr=self._log,
            text=True,
            env={**os.environ, **(env or {})},
        )
        self.url = self.process.stdout.readline().strip()
        if not self.url:
            with contextlib.closing(self):
                raise NotStarted(self.process.wait(PATIENCE), self.log())
        self.address = (urlsplit(self.url).hostname, urlsplit(self.url).port)

    def __enter__(self):
        return self

    def __exit__(self, failure, *_):
        try:
            if not failure:
                self.process.terminate()
                assert self.process.wait(PATIENCE) == 0, self.log()[-8000:]
        finally:
            if failure:
                print(self.log()[-8000:])
            self.close()

    def close(self):
        self.process.kill()
        self.process.communicate()
        self._log.close()

    def log(self):
        return Path(self._log.name).read_text(errors="replace")

    def connect(self):
        return socket.create_connection(self.address, PATIENCE)

    def send(self, path, body):
        """Sends a request and returns its socket, unread."""
        connection = self.connect()
        connection.sendall(encode_request(path, body))
        return connection

    def request(self, method, path, body=None, headers=None):
        if isinstance(body, dict):
            body = json.dumps(body)
        connection = http.client.HTTPConnection(*self.address, timeout=PATIENCE)
        with contextlib.closing(connection):
            connection.request(method, path, body, headers or {})
            response = connection.getresponse()
            return Reply(response.status, response.headers, response.read())

    def post(self, path, body):
        reply = self.request("POST", path, body)
        assert reply.status == 200, reply.body
        return reply.json()

    def metrics(self):
        """By name, without the samebits_ in front."""
        lines = self.request("GET", "/metrics").body.decode().splitlines()
        samples = (line.rsplit(" ", 1) for line in lines if not line.startswith("#"))
        return {name.removeprefix("samebits_"): float(value) for name, value in samples}

    def memory(self, name):
        """VmRSS or VmHWM, in bytes."""
        status = Path(f"/proc/{self.process.pid}/status").read_text()
        return int(status.split(f"{name}:")[1].split()[0]) * 1024

    def wait_for(self, **expected):
        wait_until(lambda: expected.items() <= self.metrics().items())
