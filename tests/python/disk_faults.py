"""Kills the program, or fills its disk, at each step in turn that changes something in a folder."""

import errno
import itertools
import os
import shutil
import signal
from dataclasses import dataclass
from pathlib import Path

from locations import BUILD

LIBRARY = BUILD / "libdisk_faults.so"  # from tests/support/preload/disk_faults.c
KILL, FULL_ONCE, FULL = "kill", "once", "lasting"
KINDS = [KILL, FULL_ONCE, FULL]
NO_SPACE = os.strerror(errno.ENOSPC)


@dataclass
class Fault:
    kind: str
    number: int
    folder: Path

    @property
    def env(self):
        return {
            "LD_PRELOAD": str(LIBRARY),
            "DISK_FAULT_FOLDER": str(self.folder),
            "DISK_FAULT_STEP": str(self.number),
            "DISK_FAULT_KIND": self.kind,
            "DISK_FAULT_MARK": str(self._mark),
        }

    @property
    def _mark(self):
        return self.folder.with_name("mark")

    @property
    def step(self):
        """The call that went wrong, or None."""
        for mark in (self._mark, self._mark.with_suffix(".past")):
            if mark.is_symlink():
                return os.readlink(mark)
        return None

    def free_space(self):
        if self._mark.is_symlink():
            self._mark.rename(self._mark.with_suffix(".past"))

    def check_failure(self, status, messages):
        """That a process which did not succeed was killed, or said why."""
        if self.kind == KILL:
            assert status == -signal.SIGKILL, messages
        else:
            assert status == 3 and NO_SPACE in messages, messages


def each_fault(kind, tmp_path, steps, start=None):
    """A fault in step 0, 1, and so on, until a run meets none. Each has a folder of its own, a copy
    of `start`. `steps` names the calls that the sweep must have reached."""
    assert LIBRARY.exists(), "build the target disk_faults"
    reached = []
    for number in itertools.count():
        fault = Fault(kind, number, tmp_path.resolve() / str(number) / "disk")
        if start:
            shutil.copytree(start, fault.folder, symlinks=True)
        else:
            fault.folder.mkdir(parents=True)
        yield fault
        if not fault.step:
            break
        reached.append(fault.step)
    assert set(steps) <= set(reached)
