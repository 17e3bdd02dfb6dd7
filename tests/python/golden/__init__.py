"""Makes what tests/golden/ holds, so that tests can compare the two: see CONTRIBUTING.md.

Whatever is defined here is frozen with the files that came from it. Add to it, but edit nothing.
"""

from locations import ROOT

FOLDER = ROOT / "tests/golden"


def read_lines(path):
    return path.read_text("utf-8").split("\n")[:-1] if path.exists() else []
