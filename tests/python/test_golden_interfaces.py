"""No public interface changes unnoticed: see docs/spec/compatibility.md."""

import pytest
from golden import interfaces, read_lines

pytestmark = pytest.mark.slow


def test_the_snapshot_of_the_interfaces_is_current(tiny):
    listed, current = set(read_lines(interfaces.PATH)), set(interfaces.current(tiny))
    assert sorted(listed - current) == [], "each of these needs an upgrade step in CHANGELOG.md"
    assert sorted(current - listed) == [], "run tests/python/add_golden.py to list these"
