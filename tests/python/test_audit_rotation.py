"""An audit log that is moved, deleted, emptied or cannot be written, under a running server."""

import contextlib
import gzip
import hashlib
import itertools
import json
import os
import resource
import shutil
import signal
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor

import pytest
from disk_faults import Fault
from locations import BUILD, ROOT, is_sanitized
from servers import COMPLETIONS, PATIENCE, Server, read_reply, wait_until

pytestmark = pytest.mark.threaded

SHORT = {"prompt": "hello", "max_tokens": 2}
LOGROTATE = shutil.which("logrotate", path=f"{os.environ['PATH']}:/usr/sbin") or "logrotate"

linux_only = pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit and /proc")


@pytest.fixture
def log(tmp_path):
    return tmp_path / "audit.jsonl"


def ask(server):
    return server.post(COMPLETIONS, SHORT)["id"]


def sha256(line):
    return hashlib.sha256(line).hexdigest()


def chained_ids(*contents):
    """The replies in the files of one whole chain. A record that met a move may be in two."""
    ids, last = [], "0" * 64
    for content in contents:
        lines = content.split(b"\n")[:-1]
        for line in lines[1:] if lines and sha256(lines[0]) == last else lines:
            record = json.loads(line)
            assert record["previous"] == last
            ids.append(record["response"]["id"])
            last = sha256(line)
    return ids


@contextlib.contextmanager
def load(server, clients=6):
    """Gives a list, which grows by the id of each reply."""
    ids, stop = [], threading.Event()

    def keep_asking():
        while not stop.is_set() and len(ids) < 50_000:
            ids.append(ask(server))

    with ThreadPoolExecutor(clients) as pool:
        running = [pool.submit(keep_asking) for _ in range(clients)]
        try:
            yield ids
        finally:
            stop.set()
        for client in running:
            client.result()


def wait_for_records(log):
    wait_until(lambda: log.exists() and log.stat().st_size > 0)


@pytest.mark.parametrize("change", ["as shipped", "compress at once", "SIGHUP", "nocreate"])
def test_logrotate_under_load_loses_no_reply_and_keeps_one_chain(samebits, tiny, log, change):
    folder = log.parent
    with Server(tiny, "--quiet", "--audit-log", log) as server, load(server) as answered:
        hangup = f"postrotate\nkill -HUP {server.process.pid}\nendscript"
        ending = {"as shipped": "delaycompress", "SIGHUP": hangup, "nocreate": "nocreate"}
        text = (ROOT / "deploy/logrotate.conf").read_text().replace("3650", "9")
        text = text.replace("/var/log/samebits", str(folder))
        (folder / "conf").write_text(text.replace("delaycompress", ending.get(change, "")))
        (folder / "conf").chmod(0o644)
        for _ in range(4):
            wait_for_records(log)
            command = [LOGROTATE, "--force", "--state", folder / "state", folder / "conf"]
            result = subprocess.run(command, capture_output=True, text=True)
            assert result.returncode == 0, result.stderr
        wait_for_records(log)

    rotated = sorted(folder.glob("audit.jsonl?*"), reverse=True)
    assert len(rotated) == 4 and rotated[0].name == "audit.jsonl.4.gz"
    subprocess.run(["gzip", "-d", *folder.glob("*.gz")], check=True)
    files = [*sorted(folder.glob("audit.jsonl?*"), reverse=True), log]
    assert sorted(chained_ids(*(file.read_bytes() for file in files))) == sorted(answered)
    verdict = json.loads(samebits("verify", "--json", "--threads=1", *files).stdout)
    assert verdict["counts"]["match"] == len(answered)


def test_a_file_that_is_read_and_deleted_the_moment_it_is_moved_loses_nothing(tiny, log):
    moved, contents = log.with_name("moved"), []
    with Server(tiny, "--quiet", "--audit-log", log) as server, load(server) as answered:
        for _ in range(50):
            while not log.stat().st_size:
                assert server.process.poll() is None
            log.rename(moved)
            contents.append(moved.read_bytes())
            moved.unlink()
            log.touch()
    assert sorted(chained_ids(*contents, log.read_bytes())) == sorted(answered)


@linux_only
@pytest.mark.parametrize("step", [2, 3, 4], ids=["before write", "in write", "before sync"])
@pytest.mark.parametrize("compressed", [False, True])
def test_a_record_that_meets_a_move_is_repeated_only_if_it_may_be_lost(
    tiny, tmp_path, step, compressed
):
    pause = Fault("pause", step, tmp_path.resolve() / "disk")
    pause.folder.mkdir()
    log, moved = pause.folder / "log", pause.folder / "moved"
    with Server(tiny, "--audit-log", log, env=pause.env) as server:
        with server.send(COMPLETIONS, SHORT) as client:
            os.waitpid(server.process.pid, os.WUNTRACED)
            log.rename(moved)
            log.touch()
            if compressed:
                content = moved.read_bytes()
                moved.unlink()
            server.process.send_signal(signal.SIGCONT)
            ids = [read_reply(client).json()["id"]]
        ids.append(ask(server))
    assert chained_ids(content if compressed else moved.read_bytes(), log.read_bytes()) == ids
    assert log.read_bytes().count(b"\n") == 1 + (compressed and pause.step == "write")


@pytest.mark.parametrize("fate", ["moved", "deleted", "emptied", "replaced by a copy"])
def test_the_next_record_goes_where_the_name_leads(tiny, log, fate):
    with Server(tiny, "--audit-log", log) as server:
        first = ask(server)
        earlier = log.read_bytes()
        if fate == "moved":
            log.rename(log.with_name("elsewhere"))
        elif fate == "deleted":
            log.unlink()
        elif fate == "emptied":
            os.truncate(log, 0)
        else:
            os.replace(shutil.copy(log, log.with_name("copy")), log)
            earlier = b""
        second = ask(server)
    assert chained_ids(earlier, log.read_bytes()) == [first, second]
    assert log.stat().st_mode & 0o077 == 0


def test_sighup_reopens_the_log_and_stops_nothing(tiny, log):
    with Server(tiny, "--audit-log", log) as server:
        ids = [ask(server)]
        for number in (2, 1):
            log.rename(f"{log}.{number}")
            server.process.send_signal(signal.SIGHUP)
            wait_until(lambda: log.exists() or server.process.poll() is not None)
            ids.append(ask(server))
    files = [log.with_name(log.name + suffix) for suffix in (".2", ".1", "")]
    assert chained_ids(*(file.read_bytes() for file in files)) == ids


def test_sighup_for_the_log_spares_the_command(tiny, log):
    command = [BUILD / "samebits", "serve", "-m", tiny, "--audit-log", log, "--"]
    command += ["sh", "-c", "echo && read line && exit 5"]
    with subprocess.Popen(command, stdin=subprocess.PIPE, stdout=subprocess.PIPE) as process:
        process.stdout.readline()
        log.unlink()
        process.send_signal(signal.SIGHUP)
        wait_until(lambda: log.exists() or process.poll() is not None)
        process.communicate(b"\n", PATIENCE)
    assert process.returncode == 5


@pytest.mark.parametrize("suffix", [".1", ".1.gz", "-20260302"])
def test_a_start_just_after_a_rotation_continues_the_chain(tiny, tmp_path, suffix):
    log, ids, contents = tmp_path / "a[u]dit.jsonl", [], []
    for number, name in enumerate([f"{log}.2", f"{log}{suffix}"], 1):
        with Server(tiny, "--audit-log", log) as server:
            ids += [ask(server), ask(server)]
        contents.append(log.read_bytes())
        with (gzip.open if name.endswith(".gz") else open)(name, "wb") as rotated:
            rotated.write(contents[-1])
        os.utime(name, (number, number))
        log.unlink()
    log.with_name(f"{log.name}.notes").write_text("no log\n")
    log.with_name(f"{log.name}.0").touch()
    with Server(tiny, "--audit-log", log) as server:
        ids.append(ask(server))
    assert chained_ids(*contents, log.read_bytes()) == ids


def test_the_server_tells_the_last_hash(tiny, log):
    with Server(tiny, "--audit-log", log) as server:
        ask(server)
        last = sha256(log.read_bytes().rstrip())
        assert server.request("GET", "/audit").json() == {"last_hash": last}
        server.process.terminate()
        server.process.wait(PATIENCE)
        assert f"last hash is {last}" in server.log()


def test_a_failed_write_after_copytruncate_leaves_no_nuls(tiny, log):
    with Server(tiny, "--audit-log", log, limits="-f 64") as server:
        first = ask(server)
        copy = log.read_bytes()
        os.truncate(log, 0)
        server.request("POST", COMPLETIONS, {**SHORT, "user": "x" * 100_000}).error(500)
        assert log.read_bytes() == b""
        second = ask(server)
    assert chained_ids(copy, log.read_bytes()) == [first, second]


def assert_failing(server):
    assert server.request("POST", COMPLETIONS, SHORT).error(500)["code"] == "audit_log_failed"
    for _ in range(2):
        assert server.request("GET", "/health").error(503)["code"] == "audit_log_failed"


@linux_only
def test_health_fails_while_the_file_cannot_grow_and_recovers_without_a_request(tiny, log):
    with Server(tiny, "--audit-log", log) as server:
        ids = [ask(server)]
        _, hard = resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (log.stat().st_size + 9, hard))
        assert_failing(server)
        resource.prlimit(server.process.pid, resource.RLIMIT_FSIZE, (hard, hard))
        assert server.request("GET", "/health").status == 200
        assert log.read_bytes().endswith(b"}\n")
        ids.append(ask(server))
    assert chained_ids(log.read_bytes()) == ids


def test_health_fails_while_the_log_cannot_be_reopened(tiny, tmp_path):
    log = tmp_path / "folder" / "audit.jsonl"
    log.parent.mkdir()
    with Server(tiny, "--audit-log", log) as server:
        ids = [ask(server)]
        earlier = log.parent.rename(tmp_path / "gone") / log.name
        assert_failing(server)
        log.parent.mkdir()
        assert server.request("GET", "/health").status == 200
        ids.append(ask(server))
    assert chained_ids(earlier.read_bytes(), log.read_bytes()) == ids


def test_a_pipe_works_again_once_it_has_another_reader(tiny, log):
    def open_reader():
        return open(os.open(log, os.O_RDONLY | os.O_NONBLOCK), "rb")

    os.mkfifo(log)
    with open_reader() as first, Server(tiny, "--audit-log", log) as server:
        ids, earlier = [ask(server)], first.read()
        first.close()
        assert_failing(server)
        with open_reader() as second:
            assert server.request("GET", "/health").status == 200
            ids.append(ask(server))
            assert chained_ids(earlier, second.read()) == ids


def test_a_record_that_fails_takes_no_other_of_its_group_with_it(tiny, log):
    bodies = [SHORT, {**SHORT, "user": "x" * 100_000}] * 8
    with Server(tiny, "--audit-log", log, limits="-f 64") as server, contextlib.ExitStack() as all_:
        connections = [all_.enter_context(server.send(COMPLETIONS, body)) for body in bodies]
        replies = [read_reply(connection) for connection in connections]
    assert [reply.status for reply in replies] == [200, 500] * 8
    assert sorted(chained_ids(log.read_bytes())) == sorted(r.json()["id"] for r in replies[::2])


def test_records_that_wait_for_the_disk_share_one_sync(tiny, log):
    """A pipe that nobody reads stands in for the slow disk."""
    os.mkfifo(log)
    with (
        open(os.open(log, os.O_RDONLY | os.O_NONBLOCK), "rb") as records,
        Server(tiny, "--audit-log", log) as server,
        contextlib.ExitStack() as clients,
    ):
        os.set_blocking(records.fileno(), True)
        body = {**SHORT, "user": "more than a pipe holds" * 10_000}
        waiting = [clients.enter_context(server.send(COMPLETIONS, body))]
        records.peek(1)
        waiting += [clients.enter_context(server.send(COMPLETIONS, SHORT)) for _ in range(20)]
        server.wait_for(audit_records_waiting=21, audit_records_total=0)
        content = b"".join(itertools.islice(records, 21))
        ids = [read_reply(connection).json()["id"] for connection in waiting]
        assert sorted(chained_ids(content)) == sorted(ids)
        assert server.metrics()["audit_commits_total"] == 2


@linux_only
@pytest.mark.skipif(is_sanitized(), reason="measures memory")
@pytest.mark.parametrize("ending", [b"\n", b""], ids=["whole", "torn"])
def test_a_restart_after_a_huge_record_takes_little_memory(tiny, log, ending):
    line = b'{"version":1,"request":[' + b'{"previous":"a"},' * 2_500_000 + b'0],"previous":"0"}'
    log.write_bytes(line + ending if ending else line[: line.rindex(b",0]")])
    with Server(tiny, "--audit-log", log) as server:
        assert server.memory("VmHWM") < len(line)
        ask(server)
    last = json.loads(log.read_bytes().splitlines()[-1])
    assert last["previous"] == (sha256(line) if ending else "0" * 64)
