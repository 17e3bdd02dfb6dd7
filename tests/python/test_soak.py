"""bench/soak.py, at a size that is too small to judge growth. A sanitizer finds leaks instead."""

import json
import subprocess
import sys

import pytest
from locations import ROOT


def soak(*flags):
    command = [sys.executable, ROOT / "bench/soak.py", "--distinct=200", *flags]
    result = subprocess.run(command, stdout=subprocess.PIPE)
    return result.returncode, json.loads(result.stdout)


@pytest.fixture(scope="module")
def short_run():
    return soak("--requests=1500", "--connections=128", "--unruly")


@pytest.mark.threaded
def test_unruly_clients_get_the_replies_that_they_would_get_alone(short_run):
    status, report = short_run
    assert (status, report["failures"]) == (0, []), report
    assert len(report["clients"]) == 9 and len(report["replies"]) == 11
    assert report["digests"] > 1000


def test_growth_fails_a_long_run(short_run, monkeypatch):
    monkeypatch.syspath_prepend(ROOT / "bench")
    report = short_run[1] | {"requests": 100_000, "descriptors_before_and_after": [11, 12]}
    report["resident_bytes_by_fifth"] = [50, 100, 102, 104, 106]
    report["descriptors_by_fifth"] = [200, 260, 261, 259, 262]
    assert list(__import__("soak").find_failures(report, 100_000)) == [
        "descriptors were left open",
        "resident_bytes grew from 100 to 106",
    ]


@pytest.mark.slow
def test_under_drift_it_reports_wrong_digests():
    status, report = soak("--requests=300", "--connections=32", "--numerics=drift")
    assert status == 1 and report["faults"]["wrong digests"] > 0
    assert "lost replies" not in report["faults"]
