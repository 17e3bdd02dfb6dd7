"""Every reader of a file, as people save one. tests/unit/test_io.c has each form on its own."""

import json
import os
import select
import shutil
import subprocess
from functools import partial

import pytest
from cli_helpers import PROGRAM, completion, from_jsonl, to_jsonl
from mock_endpoint import MockEndpoint
from mock_hub import MockHub
from proxies import Proxy
from servers import CHAT, Server, chat
from tiny_models import write_model

WORDS = 'Grüß "dich" \\ [😀],'
TEMPLATE = "{% for m in messages %}\n» {{ m.content }}\n{% endfor %}\n"


def records(text):
    """Of JSON Lines, or of one indented object."""
    return [json.loads(text)] if text.startswith("{\n") else from_jsonl(text)


def indented(value):
    return json.dumps(value, indent=2, ensure_ascii=False) + "\n"


def unescaped(values):
    return to_jsonl(json.dumps(value, ensure_ascii=False) for value in values)


def crlf(text):
    return text.replace("\n", "\r\n")


def old_mac(text):
    return text.replace("\n", "\r").encode()


def as_array(text):
    """Keeps the spelling of each record, as a hash chain needs."""
    if text.startswith("{\n"):
        return f"[{text}]".encode()
    return ("[" + ",\n ".join(text.split("\n")[:-1]) + "]\n").encode()


ENCODINGS = {
    "bom": lambda text: text.encode("utf-8-sig"),
    "utf-16": lambda text: text.encode("utf-16"),
    "utf-16-be": lambda text: ("\ufeff" + text).encode("utf-16-be"),
}
LINE_ENDS = {
    "crlf": lambda text: crlf(text).encode(),
    "powershell": lambda text: crlf(text).encode("utf-16"),
}
SPACING = {
    "blank-lines": lambda text: ("\n" + text.replace("\n", "\n \n")).encode(),
    "no-final-newline": lambda text: text.removesuffix("\n").encode(),
    "notepad": lambda text: (crlf(text) + "\r\n").encode("utf-8-sig"),
}
LAYOUTS = {
    "array": as_array,
    "indented": lambda text: "".join(map(indented, records(text))).encode(),
    "indented-array": lambda text: indented(records(text)).encode(),
}
TEXTS = ENCODINGS | LINE_ENDS | SPACING
FORMS = TEXTS | LAYOUTS

TAKEN_UP = FORMS | {
    "old-mac": old_mac,
    "joined": lambda text: text.replace("\n", "").encode(),
    "utf-16-without-bom": lambda text: text.encode("utf-16-le"),
}
# No line can be added to a file in any other form.
OPEN = {"bom", "crlf", *SPACING}


def piped(*arguments, content):
    command = [PROGRAM, *map(str, arguments)]
    return subprocess.run(command, input=content, capture_output=True, timeout=600)


class Readers:
    """A reader takes a file's path, and returns the command's result with only what must not vary
    on its stdout."""

    def __init__(self, samebits, model, mock, folder):
        self.model, self.mock, self.folder = model, mock, folder
        self.run = partial(samebits, status=None, timeout=60)
        self.engine = ["-m", model, "--threads", 1]
        self.requests, self.answers = folder / "in.jsonl", folder / "out.jsonl"
        requests = unescaped(completion(i, f"{i} {WORDS}", max_tokens=2) for i in range(3))
        self.requests.write_text(requests)
        self.run("batch", *self.engine, self.requests, "-o", self.answers, status=0)
        with Server(model, "--audit-log", folder / "log") as server:
            for i in range(3):
                server.post(CHAT, chat(f"{i} {WORDS}", max_tokens=2, seed=1))
        log = (folder / "log").read_text()
        cases = unescaped({"prompt": f"{i} {WORDS}", "expected": i} for i in range(3))
        (folder / "cases").write_text(cases)
        gaps = {"gaps": [2.3, 0.02, 1.4], "changes": [0.01, -0.03], "flips": [1]}
        self.clean = {
            "batch": requests,
            "batch_input": requests,
            "batch_output": self.answers.read_text(),
            "audit_log": log,
            "record": indented(from_jsonl(log)[0]),
            "cases": cases,
            "results": self.cases(folder / "cases", without=()).stdout,
            "prompts": unescaped({"prompt": f"{i} {WORDS}"} for i in range(3)),
            "prompt_strings": unescaped(f"{i} {WORDS}" for i in range(3)),
            "prompt_lines": f"one {WORDS}\n[two]\n",
            "gaps": unescaped({"group": f"{i} {WORDS}", **gaps} for i in range(3)),
            "template": TEMPLATE,
            "score": f"one\n{WORDS}\n",
        }
        self._expected = {}

    def read(self, reader, content):
        path = self.folder / "saved.json"
        path.write_bytes(content)
        return getattr(self, reader)(path)

    def expected(self, reader):
        if reader not in self._expected:
            result = self.read(reader, self.clean[reader].encode())
            assert result.returncode == 0 and result.stdout, result.stderr
            self._expected[reader] = result.stdout
        return self._expected[reader]

    def batch(self, path):
        return self.run("batch", *self.engine, path)

    def batch_input(self, path):
        return self.run("verify", *self.engine, path, self.answers)

    def batch_output(self, path):
        return self.run("verify", *self.engine, self.requests, path)

    def audit_log(self, path):
        return self.run("verify", *self.engine, path)

    def cases(self, path, without=("line",)):
        result = self.run("agree", self.mock.url, path, "-k", 2, "--max-tokens", 2, "--json")
        if result.stdout and without:
            cases = json.loads(result.stdout)["cases"]
            result.stdout = [{k: case[k] for k in case if k not in without} for case in cases]
        return result

    def results(self, path):
        return self.run("agree", path, path, "--json")

    def prompts(self, path):
        before = len(self.mock.calls)
        result = self.run("ties", self.mock.url, "--prompts", path, "--max-tokens", 2)
        result.stdout = sorted(call.prompt for call in self.mock.calls[before:])
        return result

    def gaps(self, path):
        return self.run("fliprate", "--from", path, "--json")

    def template(self, path):
        return self.answer(self.model, "--chat-template", path)

    def score(self, path):
        return self.run("score", *self.engine, path, "--json")

    def answer(self, model, *flags):
        flags = ["--threads", 1, "--max-tokens", 2, "--json", *flags]
        result = self.run("run", "-m", model, *flags, WORDS)
        if result.stdout:
            reply = json.loads(result.stdout)
            result.stdout = [reply["choices"], reply["system_fingerprint"]]
        return result

    record, prompt_strings, prompt_lines = audit_log, prompts, prompts


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = write_model(tmp_path_factory.mktemp("saved") / "tiny", shards=2)
    (folder / "chat_template.jinja").write_text(TEMPLATE)
    (folder / "additional_chat_templates").mkdir()
    (folder / "additional_chat_templates/tool_use.jinja").write_text(TEMPLATE)
    (folder / "special_tokens_map.json").write_text('{"pad_token": "<|endoftext|>"}')
    for path in folder.glob("*.json"):
        path.write_text(indented({**json.loads(path.read_text()), "note": WORDS}))
    return folder


@pytest.fixture(scope="module")
def readers(samebits, model, tmp_path_factory):
    with MockEndpoint() as mock:
        yield Readers(samebits, model, mock, tmp_path_factory.mktemp("files"))


LINES = ["batch", "batch_input", "batch_output", "audit_log", "cases", "prompts", "gaps"]
READS = {
    **{reader: ["powershell", "indented-array"] for reader in [*LINES, "record", "prompt_strings"]},
    **{reader: ["powershell", "notepad"] for reader in ["results", "prompt_lines"]},
    "batch": FORMS,
    "audit_log": FORMS,  # whose chain must survive each
    "template": ["powershell", "bom", "no-final-newline"],
    "score": ["utf-16"],
}


@pytest.mark.parametrize(("reader", "form"), [(r, form) for r in READS for form in READS[r]])
def test_a_file_reads_as_the_clean_one(readers, reader, form):
    result = readers.read(reader, FORMS[form](readers.clean[reader]))
    assert (result.returncode, result.stdout) == (0, readers.expected(reader)), result.stderr


def latin_1_on_line_2(text):
    first, rest = text.split("\n", 1)
    return f"{first}\n".encode() + b"\xe9" + rest.encode()


@pytest.mark.parametrize("reader", sorted(READS.keys() - {"batch_input"}))
def test_another_encoding_is_refused_with_its_line_and_cause(readers, reader):
    for encoding in "utf-32", "utf-16-le":
        result = readers.read(reader, readers.clean[reader].encode(encoding))
        assert result.returncode == 2 and "saved.json is neither UTF-8 nor" in result.stderr

    result = readers.read(reader, latin_1_on_line_2(readers.clean[reader]))
    line = 1 if reader == "record" else 2  # a record is known by its first line
    places = [f"saved.json:{line}: ", f"saved.json, line {line}: "]
    said = [text for text in f"{result.stdout}\n{result.stderr}".split("\n") if "0xE9" in text]
    assert result.returncode != 0 and any(place in said[-1] for place in places), said
    assert "byte 0xE9 is not UTF-8" in said[-1]


@pytest.mark.parametrize("form", ["bom", "powershell", "notepad"])
def test_a_model_keeps_its_answers_and_its_fingerprint(readers, model, tmp_path, form):
    copy = shutil.copytree(model, tmp_path / model.name)
    templates = [] if form in SPACING else copy.rglob("*.jinja")
    for path in [*copy.glob("*.json"), *templates]:
        path.write_bytes(FORMS[form](path.read_text()))
    result = readers.answer(copy)
    assert (result.returncode, result.stdout) == (0, readers.answer(model).stdout), result.stderr


@pytest.mark.parametrize(
    "name",
    ["config.json", "tokenizer.json", "model.safetensors.index.json", "chat_template.jinja"],
)
def test_a_model_file_in_another_encoding_is_named(readers, model, tmp_path, name):
    path = shutil.copytree(model, tmp_path / model.name) / name
    path.write_bytes(latin_1_on_line_2(path.read_text()))
    result = readers.answer(path.parent)
    assert result.returncode == 2 and f"{name}:2: byte 0xE9 is not UTF-8" in result.stderr


@pytest.mark.parametrize("form", TAKEN_UP)
def test_a_batch_resumes_from_its_output_or_says_why_not(readers, tmp_path, form):
    *earlier, last = readers.clean["batch_output"].splitlines(keepends=True)
    saved, path = TAKEN_UP[form]("".join(earlier)), tmp_path / "out.jsonl"
    path.write_bytes(saved)
    result = readers.run("batch", *readers.engine, readers.requests, "-o", path, "--resume")
    if form not in OPEN:
        assert result.returncode == 2 and "no line can be added" in result.stderr
        assert path.read_bytes() == saved
    else:
        assert result.returncode == 0, result.stderr
        lines = [line for line in path.read_text("utf-8-sig").splitlines(True) if line.strip()]
        assert lines == [*earlier, last]


def test_resume_counts_blank_lines_when_it_names_one(readers, tmp_path):
    first, _, third = readers.clean["batch_output"].splitlines(keepends=True)
    path = tmp_path / "out.jsonl"
    path.write_text(f"\n{first}\n{third}")
    result = readers.run("batch", *readers.engine, readers.requests, "-o", path, "--resume")
    assert "out.jsonl:4 is not the result of input line 2" in result.stderr


@pytest.mark.parametrize("form", TAKEN_UP)
def test_a_server_continues_the_chain_of_its_log_or_says_why_not(readers, model, tmp_path, form):
    saved, path = TAKEN_UP[form](readers.clean["audit_log"]), tmp_path / "log"
    path.write_bytes(saved)
    if form not in OPEN:
        result = readers.run("serve", *readers.engine, "--port", 0, "--audit-log", path)
        assert result.returncode == 2 and "no line can be added" in result.stderr
        assert path.read_bytes() == saved
    else:
        with Server(model, "--audit-log", path) as server:
            server.post(CHAT, chat("more", max_tokens=1))
        assert readers.audit_log(path).stdout == "4 records: 4 match\n"
        assert path.read_bytes().startswith(saved) and list(tmp_path.iterdir()) == [path]


def test_a_log_whose_strings_were_spelled_anew_has_lost_its_chain(readers):
    escaped = to_jsonl(from_jsonl(readers.clean["audit_log"]))
    result = readers.read("audit_log", escaped.encode())
    assert result.returncode == 1 and "saved.json:2: " in result.stdout
    assert "was rewritten" in result.stdout and "--no-chain" in result.stdout


@pytest.mark.parametrize("form", ["powershell", "notepad", "array"])
def test_a_cassette_replays_or_stops_the_start(samebits, tmp_path, form):
    record = {"version": 1, "url": CHAT, "request": chat(WORDS), "status": 200}
    (tmp_path / "a.json").write_bytes(FORMS[form](indented({**record, "response": [WORDS]})))
    if form == "array":
        result = samebits("proxy", "--cassettes", tmp_path, "--port", 0, status=2, timeout=60)
        assert "a.json: it is an array of records" in result.stderr
    else:
        with Proxy(tmp_path) as proxy:
            assert proxy.post(CHAT, chat(WORDS)) == [WORDS]


def test_a_request_may_have_a_bom_but_must_be_utf_8(model):
    body = indented(chat(WORDS, max_tokens=2, seed=1))
    with Server(model) as server:
        expected = server.post(CHAT, body.encode())["choices"]
        for form, save in TEXTS.items():
            reply = server.request("POST", CHAT, save(body))
            if form not in OPEN:
                assert "not the byte 0xF" in reply.error(400)["message"]
            else:
                assert reply.json()["choices"] == expected


@pytest.mark.parametrize(
    ("command", "forms"),
    [
        (["tokenize"], ENCODINGS),
        (["run", "--max-tokens", 4, "--threads", 1, "-"], ENCODINGS),
        (["chat", "--max-tokens", 4, "--threads", 1], TEXTS),
    ],
    ids=["tokenize", "run", "chat"],
)
def test_stdin_reads_as_a_file_does(model, command, forms):
    text, command = f"hi\n{WORDS}\n", [*command, "-m", model]
    expected = piped(*command, content=text.encode()).stdout
    assert expected
    for form, save in forms.items():
        result = piped(*command, content=save(text))
        assert (result.returncode, result.stdout) == (0, expected), form
    result = piped(*command, content=text.encode("utf-32"))
    assert result.returncode == 2 and b"stdin is neither" in result.stderr


def test_chat_answers_a_short_first_line_without_waiting_for_more(model):
    command = [PROGRAM, "chat", "-m", model, "--threads", "1", "--max-tokens", "1"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        os.write(process.stdin.fileno(), b"a\n")
        assert select.select([process.stdout], [], [], 60)[0]
        process.communicate()


def test_a_carriage_return_in_a_text_is_content(readers, model):
    ids = [json.loads(piped("tokenize", "-m", model, content=t).stdout) for t in [b"\n", b"\r\n"]]
    assert ids[1][1:] == ids[0] != ids[1]
    result = readers.read("score", FORMS["crlf"](readers.clean["score"]))
    assert result.stdout != readers.expected("score") and "carriage returns" in result.stderr


def test_a_token_file_gives_the_same_token(samebits, tmp_path):
    hub = MockHub()
    hub.token = "hf_secret"
    hub.publish({"config.json": b"{}", "tokenizer.json": b"{}"})
    env = dict.fromkeys(["HF_TOKEN", "HUGGING_FACE_HUB_TOKEN", "HF_HUB_OFFLINE"], "")
    env |= {"HF_ENDPOINT": hub.url, "HF_TOKEN_PATH": str(tmp_path / "token")}
    try:
        for form, save in TEXTS.items():
            (tmp_path / "token").write_bytes(save(f"{hub.token}\n"))
            cache = {"HF_HUB_CACHE": str(tmp_path / form)}
            samebits("pull", "--tokenizer-only", hub.name, env=env | cache)
    finally:
        hub.stop()
