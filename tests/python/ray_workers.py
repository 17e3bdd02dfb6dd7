"""What the workers of test_package_ray.py run. It imports little, since each pays for it."""

import itertools
import os
import signal

from servers import wait_until


def take_a_number(folder):
    for number in itertools.count():
        try:
            (folder / f"worker-{number}").touch(exist_ok=False)
            return number
        except FileExistsError:
            continue


def mixed_and_mortal(folder, lines_before_death):
    """The first worker runs scalar code, and the second the fastest, until it is killed.

    The first waits for that death, so that it cannot finish the file by itself.
    """
    number = take_a_number(folder)
    if number == 0:
        wait_until((folder / "killed").exists)
        return {"isa": "scalar", "max_batch": 3}
    if number == 1:
        from samebits.ray._lines import Line

        finished, pump = itertools.count(1), Line.pump

        def pump_or_die(line):
            was_done = line.is_done
            done = pump(line)
            if done and not was_done and next(finished) == lines_before_death:
                (folder / "killed").touch()
                os.kill(os.getpid(), signal.SIGKILL)
            return done

        Line.pump = pump_or_die
    return {"isa": "auto"}
