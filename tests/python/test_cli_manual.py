"""The man page as groff sets it, and the completion scripts in the shells themselves."""

import contextlib
import os
import re
import subprocess
import tty

import pytest

pytestmark = pytest.mark.slow

# What is typed after "samebits ", and what the Tab key makes of it.
COMPLETIONS = {
    "tokeni": "tokenize",
    "help flip": "help fliprate",
    "run --max-tok": "run --max-tokens",
    "run --raw --dtype bf": "run --raw --dtype bf16",
    "serve --isa=sca": "serve --isa=scalar",
    "probe --hea": "probe --header",
    "run -m wei": "run -m weights.gguf",
    "score --json wei": "score --json weights.gguf",
    "run --threads wei": "run --threads wei",
    "pull --dty": "pull --dty",
}


def squeezed(text):
    return "".join(text.split())


def test_the_man_page_says_all_that_help_says(samebits):
    roff = samebits("manual").stdout
    groff = ["groff", "-man", "-Tutf8", "-P-cbou", "-ww"]
    page = subprocess.run(groff, input=roff, capture_output=True, encoding="utf-8", check=True)
    assert page.stderr == ""
    commands = re.findall(r"^  (\w+)  +[A-Z]", samebits("--help").stdout, re.M)
    assert {"run", "completion"} < set(commands)
    for command in commands:
        text = samebits(command, "--help").stdout
        parts = re.split(r"^(?:Usage|Options|Model and engine|Example):", text, flags=re.M)
        for part in re.split(r"\n\n|\n(?=  -)", "\n\n".join(parts)):
            assert squeezed(part) in squeezed(page.stdout), part


def type_into(shell, keys, folder):
    """Runs an interactive shell on a terminal, until the keys make it exit."""
    keyboard, terminal = os.openpty()
    tty.setraw(terminal)
    environment = {"PATH": os.environ["PATH"], "HOME": str(folder), "TERM": "vt100"}
    with subprocess.Popen(
        ["timeout", "--foreground", "--signal=KILL", "120", *shell, "-i"],
        **dict.fromkeys(["stdin", "stdout", "stderr"], terminal),
        cwd=folder,
        env=environment,
        start_new_session=True,
    ):
        os.close(terminal)
        os.write(keyboard, keys.encode())
        with contextlib.suppress(OSError):  # how Linux says that the other end is closed
            while os.read(keyboard, 4096):
                pass
    os.close(keyboard)


@pytest.mark.parametrize(
    ("shell", "setup"),
    [
        ("bash --norc", "source _samebits"),
        pytest.param(
            "zsh -f",
            "fpath=($PWD $fpath); autoload -U compinit; compinit -u -D",
            marks=pytest.mark.peer,
        ),
        pytest.param(
            "zsh -f",
            "autoload -U compinit; compinit -u -D; source ./_samebits",
            marks=pytest.mark.peer,
        ),
    ],
)
def test_the_tab_key_completes(samebits, tmp_path, shell, setup):
    (tmp_path / "weights.gguf").touch()
    (tmp_path / "_samebits").write_text(samebits("completion", shell.split()[0]).stdout)
    lines = [setup, 'samebits() { echo "$*" >>ran; }']
    lines += [f"samebits {typed}\t" for typed in COMPLETIONS]
    type_into(shell.split(), "\n".join([*lines, "exit\n"]), tmp_path)
    ran = (tmp_path / "ran").read_text().splitlines()
    assert [line.rstrip("=") for line in ran] == list(COMPLETIONS.values())


@pytest.mark.peer
def test_fish_completes(samebits, tmp_path):
    (tmp_path / "weights.gguf").touch()
    script = samebits("completion", "fish").stdout
    script += "".join(f"complete -C 'samebits {typed}'; echo .\n" for typed in COMPLETIONS)
    environment = {"PATH": os.environ["PATH"], "HOME": str(tmp_path)}
    output = subprocess.check_output(
        ["fish", "--no-config"], input=script, text=True, cwd=tmp_path, env=environment
    )
    answers = re.split(r"^\.\n", output, flags=re.M)[:-1]
    for (typed, completed), answer in zip(COMPLETIONS.items(), answers, strict=True):
        offered = [line.split("\t")[0] for line in answer.splitlines()]
        assert offered == ([] if typed == completed else completed.split()[-1:]), typed


def test_an_unknown_shell_is_refused(samebits):
    result = samebits("completion", "csh", status=2)
    assert "bash, zsh or fish" in result.stderr and result.stdout == ""
