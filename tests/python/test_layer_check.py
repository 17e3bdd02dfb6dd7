"""The layers and folders of docs/architecture.md."""

import re
import runpy
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
from locations import ROOT

pytestmark = pytest.mark.slow

PAGE = (ROOT / "docs/architecture.md").read_text()
MAP = dict(re.findall(r"^([\w/]+)/  +(.*)", PAGE, re.MULTILINE))
HAS_GIT = (ROOT / ".git").exists() and shutil.which("git")


@pytest.mark.skipif(not HAS_GIT, reason="git tells which folders are ours")
def test_the_map_has_every_folder_and_no_other():
    described = {*MAP, *re.findall(r"^\| `(tests/\w+)/` \|", PAGE, re.MULTILINE)}
    for folder, text in MAP.items():
        described |= {f"{folder}/{inner}" for inner in re.findall(r"(\w+)/", text)}

    listing = ["git", "-c", f"safe.directory={ROOT}", "ls-files"]  # another user may own the clone
    files = subprocess.check_output(listing, cwd=ROOT, text=True).splitlines()
    folders = [Path(file).parent.parts for file in files if "/" in file and file[0] != "."]
    present = {"/".join(parts[:2] if parts[0] == "tests" else parts) for parts in folders}
    assert described == present - {"python"}  # which is mapped as python/samebits


def test_the_map_is_in_the_order_of_the_layers():
    layers = runpy.run_path(ROOT / "scripts/check_layers.py")
    order = [f"app/{name}" for name in layers["APP"]] + [f"src/{n}" for n in layers["LIBRARY"]]
    assert [folder for folder in MAP if folder.startswith(("app/", "src/"))] == order


@pytest.mark.parametrize(
    ("source", "header", "allowed"),
    [
        ("src/engine/a.c", "ops/tensor.h", True),
        ("app/cli/a.c", "json/json.h", True),
        ("src/ops/a.c", "model/forward.h", False),
        ("src/model/a.c", "samebits/engine.h", False),
        ("src/model/a.c", "ops/internal.h", False),
        ("src/sample/a.c", "kernels/kernels.h", False),
        ("app/cli/a.c", "engine/scheduler.h", False),
        ("app/io/a.c", "cli/options.h", False),
    ],
)
def test_an_include_may_only_point_down(tmp_path, source, header, allowed):
    (tmp_path / source).parent.mkdir(parents=True)
    (tmp_path / source).write_text(f'#include "{header}"\n')
    command = [sys.executable, ROOT / "scripts/check_layers.py", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert result.returncode == (0 if allowed else 1)
    assert (f"{source}: may not include {header}" in result.stderr) != allowed


@pytest.mark.parametrize(
    ("source", "line", "allowed"),
    [
        ("torch/a.py", "import torch", True),
        ("ray.py", "from ray.data import Dataset", True),
        ("llm.py", "    import torch", False),
        ("ray.py", "from samebits.torch import CausalLM", False),
    ],
)
def test_an_extra_stays_in_its_own_part_of_the_package(tmp_path, source, line, allowed):
    path = tmp_path / "python/samebits" / source
    path.parent.mkdir(parents=True)
    path.write_text(line + "\n")
    command = [sys.executable, ROOT / "scripts/check_layers.py", tmp_path]
    result = subprocess.run(command, capture_output=True, text=True)
    assert (result.returncode == 0) == allowed
    assert (f"{source}: may not import" in result.stderr) != allowed
