"""The docs' links, and their shell examples on a tiny model and a server of our own."""

import json
import os
import re
import subprocess
import sys

import pytest
from golden import encoders
from locations import BUILD, ROOT
from servers import Server, chat
from tiny_models import write_model

PAGES = [
    "README.md",
    "CHANGELOG.md",
    "CONTRIBUTING.md",
    *sorted(str(page.relative_to(ROOT)) for page in (ROOT / "docs").rglob("*.md")),
]
FENCE = re.compile(r"^```(\w*)\n(.*?)^```$", re.DOTALL | re.MULTILINE)

MODEL_NAMES = re.compile(r"HuggingFaceTB/\S+|openai-community/gpt2")
EMBEDDER_NAMES = re.compile(r"sentence-transformers/\S+")
ORIGINS = re.compile(r"https?://[\w.:-]+")
# These build, install or measure for minutes, or have tests of their own.
NOT_RUN = re.compile(r"(c?make|sudo|pip|cc|docker|haproxy|lm_eval|python3?|scripts|bench|\./)\b")

# What stands for a user's test suite: one request to the server that it is given.
SUITE = f"""#!{sys.executable}
import os, urllib.request
url = os.environ["OPENAI_BASE_URL"] + "/chat/completions"
headers = {{"Authorization": "Bearer " + os.environ["OPENAI_API_KEY"]}}
body = {json.dumps(chat("Hi", max_tokens=4)).encode()}
urllib.request.urlopen(urllib.request.Request(url, body, headers)).read()
"""


def text_of(page):
    return (ROOT / page).read_text(encoding="utf-8")


def shell_lines(page):
    blocks = [code for language, code in FENCE.findall(text_of(page)) if language == "sh"]
    lines = "".join(blocks).replace("\\\n", "").splitlines()
    return [re.sub(r"\s+# .*", "", line) for line in lines]


def runnable_lines(page):
    return [line for line in shell_lines(page) if not NOT_RUN.match(line)]


def made_local(line, model, origin):
    line = EMBEDDER_NAMES.sub(str(encoders.write_model(model.parent, "embedder")), line)
    line = ORIGINS.sub(origin, MODEL_NAMES.sub(str(model), line))
    if "samebits serve" in line and " -- " not in line:  # it would run until stopped
        return re.sub(r" --port \d+| &$", "", line) + " -- pytest"
    return line


def write_user_files(folder):
    (folder / "book.txt").write_text("It was a dark and stormy night. " * 20)
    (folder / "texts.txt").write_text("A cat.\nA dog.\n")
    programs = folder / "build"
    programs.mkdir()
    (programs / "samebits").symlink_to(BUILD / "samebits")
    for name in ("pytest", "npm"):
        (programs / name).write_text(SUITE)
        (programs / name).chmod(0o755)


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    folder = tmp_path_factory.mktemp("docs") / "model"
    sizes = {"intermediate_size": 32, "num_hidden_layers": 1, "max_position_embeddings": 768}
    return write_model(folder, **sizes)


@pytest.fixture(scope="module")
def origin(model):
    with Server(model, "--quiet") as server:
        yield server.url.removesuffix("/v1")


@pytest.mark.slow
@pytest.mark.parametrize("page", [p for p in PAGES if "samebits " in "".join(runnable_lines(p))])
def test_the_shell_examples_run(page, model, origin, tmp_path):
    write_user_files(tmp_path)
    result = subprocess.run(
        ["bash", "-exo", "pipefail", "-c"]
        + ["\n".join(made_local(line, model, origin) for line in runnable_lines(page))],
        cwd=tmp_path,
        env={"PATH": f"{tmp_path / 'build'}:{os.environ['PATH']}", "HF_HUB_OFFLINE": "1"},
        capture_output=True,
    )
    assert result.returncode == 0, result.stderr.decode(errors="replace")[-3000:]


@pytest.mark.parametrize("page", PAGES)
def test_the_targets_and_scripts_in_the_examples_exist(page):
    targets = re.search(r"^\.PHONY:(.*)", text_of("Makefile"), re.MULTILINE)[1].split()
    for target in re.findall(r"(?:^|`)make ([a-z-]+)", text_of(page), re.MULTILINE):
        assert target in targets
    folders = "app|bench|cmake|deploy|examples|include|scripts|src|tests|tools"
    for path in re.findall(rf"(?<![\w/.-])(?:{folders})/[\w/.*-]*[a-z/]", text_of(page)):
        assert any(ROOT.glob(re.sub("[A-Z]{4,}", "*", path))), path


def anchors_of(path):
    headings = re.findall(r"^#+ (.*)", FENCE.sub("", path.read_text("utf-8")), re.MULTILINE)
    return {re.sub(r"[^\w -]", "", heading.lower()).replace(" ", "-") for heading in headings}


@pytest.mark.parametrize("page", PAGES)
def test_the_links_lead_somewhere(page):
    prose = re.sub(r"`[^`\n]*`", "", FENCE.sub("", text_of(page)))
    for link in re.findall(r'(?:\]\(|src=")(?!https?:)([^)"\s]+)', prose):
        name, _, anchor = link.partition("#")
        target = (ROOT / page).parent / name if name else ROOT / page
        assert target.exists(), link
        assert not anchor or anchor in anchors_of(target), link


def test_the_readme_lists_every_page():
    assert [page for page in PAGES[1:] if f"]({page})" not in text_of("README.md")] == []
