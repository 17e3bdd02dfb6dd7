"""Which files a model can make us open. Every link here stays within the test's own folder."""

import json
import os
import shutil

import pytest
from tiny_models import CHATML, write_model
from tiny_models.gguf_files import write_gguf

TOOL_USE = "additional_chat_templates/tool_use.jinja"
SHARD = "model-00002-of-00002.safetensors"
FILES = [
    *("config.json", "generation_config.json", "tokenizer.json", "tokenizer_config.json"),
    *("special_tokens_map.json", "chat_template.jinja", TOOL_USE),
    *("model.safetensors.index.json", SHARD),
]


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    folder = write_model(tmp_path_factory.mktemp("links"), shards=2)
    (folder / TOOL_USE).parent.mkdir()
    for name in "chat_template.jinja", TOOL_USE:
        (folder / name).write_text(CHATML)
    (folder / "special_tokens_map.json").write_text("{}")
    return folder


@pytest.fixture
def model(original, tmp_path):
    return shutil.copytree(original, tmp_path / "model")


@pytest.fixture(scope="module")
def load(samebits):
    def run(path, status=0, **env):
        result = samebits("info", "-m", path, "--json", "--threads", 1, status=status, env=env)
        return result.stderr if status else json.loads(result.stdout)["fingerprint"]

    return run


def move_and_link(path, target):
    target.parent.mkdir(parents=True, exist_ok=True)
    path.rename(target)
    path.symlink_to(os.path.relpath(target, path.parent))


def link_every_file(folder, store):
    for number, name in enumerate(FILES):
        move_and_link(folder / name, store / f"{number:040}")


@pytest.mark.parametrize("name", [*FILES, "additional_chat_templates"])
def test_no_file_may_lead_out_of_the_folder(load, model, tmp_path, name):
    target = tmp_path / "model-beside" / "private"
    move_and_link(model / name, target)
    message = load(model, status=2)
    assert all(str(word) in message for word in (model / name, target, "SAMEBITS_LINK_TARGETS"))


def test_the_only_weights_may_not_either(load, tmp_path):
    move_and_link(write_model(tmp_path / "model") / "model.safetensors", tmp_path / "private")
    assert "model.safetensors leads out" in load(tmp_path / "model", status=2)


@pytest.mark.parametrize("store", ["..data", ".git/annex/objects/Xy"])
def test_links_within_the_folder_are_followed(load, original, model, store):
    link_every_file(model, model / store)
    assert load(model) == load(original)


def test_a_clones_own_settings_are_not_the_models(load, model):
    move_and_link(model / "chat_template.jinja", model / ".git/config")
    assert "chat_template.jinja leads out" in load(model, status=2)


@pytest.mark.parametrize(
    ("repository", "store", "status"),
    [
        ("models--a--b", "models--a--b/blobs", 0),
        ("models--a--b", "blobs/0f", 0),
        ("models--a--b", "models--a--c/blobs", 2),
        ("models--a--b", "models--a--b/blobs-beside", 2),
        ("models--a--b", "models--a--b/snapshots/other", 2),
        ("backups", "backups/blobs", 2),
    ],
)
def test_a_snapshot_reaches_its_blobs_alone(load, original, tmp_path, repository, store, status):
    snapshot = shutil.copytree(original, tmp_path / repository / "snapshots/main")
    link_every_file(snapshot, tmp_path / store)
    assert ("leads out" if status else load(original)) in load(snapshot, status)


def test_blobs_that_are_a_link_open_no_other_folder(load, original, tmp_path):
    snapshot = shutil.copytree(original, tmp_path / "models--a--b/snapshots/main")
    link_every_file(snapshot, tmp_path / "models--a--b/blobs")
    move_and_link(tmp_path / "models--a--b/blobs", tmp_path / "private")
    assert "leads out" in load(snapshot, status=2)


def test_the_user_can_name_folders_to_link_into(load, original, model, tmp_path):
    link_every_file(model, tmp_path / "store")
    (tmp_path / "alias").symlink_to("store")
    (tmp_path / "sto").mkdir()
    for listed in "", ":", f"{tmp_path}/sto":
        assert "leads out" in load(model, status=2, SAMEBITS_LINK_TARGETS=listed)
    listed = f"{tmp_path}/absent::{tmp_path}/alias/"
    assert load(model, SAMEBITS_LINK_TARGETS=listed) == load(original)


def test_a_path_that_the_user_typed_may_be_a_link(samebits, load, original, model, tmp_path):
    move_and_link(model, tmp_path / "elsewhere/model")
    assert load(model) == load(original)
    (tmp_path / "mine.jinja").symlink_to(model / "chat_template.jinja")
    samebits("tokenize", "-m", model, "--chat-template", tmp_path / "mine.jinja", "a")


def test_a_link_to_nothing_is_not_taken_for_an_absent_file(load, model):
    (model / "chat_template.jinja").unlink()
    (model / "chat_template.jinja").symlink_to("absent")
    assert f"cannot follow the link {model}/chat_template.jinja" in load(model, status=2)


def test_only_the_first_part_of_a_split_gguf_may_lead_anywhere(load, tmp_path, monkeypatch):
    (tmp_path / "parts").mkdir()
    source = write_model(tmp_path / "source")
    first = write_gguf(tmp_path / "parts/m.gguf", source, split_max_tensors=12)
    second = sorted(first.parent.iterdir())[1]
    fingerprint = load(first)
    move_and_link(first, tmp_path / "first")
    monkeypatch.chdir(first.parent)
    assert load(first.name) == fingerprint
    move_and_link(second, tmp_path / "second")
    assert f"{second} leads out" in load(first, status=2)
    assert f"{second.name} leads out" in load(first.name, status=2)
