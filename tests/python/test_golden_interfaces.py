"""A program written against a release keeps working: see docs/compatibility.md."""

from golden import interfaces, read_lines


def test_no_interface_is_changed_or_gone(tiny):
    listed, current = set(read_lines(interfaces.PATH)), set(interfaces.current(tiny))
    assert sorted(listed - current) == [], "programs written against a release need these"
    assert sorted(current - listed) == [], "run tests/python/add_golden.py to list these, for good"
