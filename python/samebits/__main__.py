"""`samebits` and `python -m samebits`: this process becomes the command that the package holds."""

import os
import signal
import sys

from samebits._c import COMMAND


def main() -> None:
    for number in (signal.SIGPIPE, signal.SIGXFSZ):  # Python ignores these, and exec keeps that
        signal.signal(number, signal.SIG_DFL)
    os.execv(COMMAND, ["samebits", *sys.argv[1:]])


if __name__ == "__main__":
    main()
