"""Adds to tests/golden/ what the build has and it lacks. No record or checksum is ever replaced.

    python tests/python/add_golden.py [--release]

It appends a record for each new case and for each whose text rules have changed, the checksums
of new models and the hashes of new families, and takes a snapshot of the interfaces. With
--release, it also writes this release's stored files. See CONTRIBUTING.md.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

from cli_helpers import PROGRAM
from exchanges import Api
from golden import encoders, families, interfaces, read_lines, records, stored
from golden.model_files import checksum
from golden.models import write_model
from tiny_models import FAMILIES


def append(path, lines):
    if lines:
        path.parent.mkdir(exist_ok=True)
        with path.open("a", encoding="utf-8") as file:
            file.writelines(f"{line}\n" for line in lines)
        print(f"{path.name}: {len(lines)} added")


def append_records(path, new):
    append(path, [json.dumps(record, ensure_ascii=False, separators=(",", ":")) for record in new])


def add_checksum(name, compute):
    if name not in records.read_checksums():
        append(records.CHECKSUMS, [f"{compute()}  {name}"])


def is_corrected(api, record):
    """Only a record of older text rules can be: for any other, another reply is a bug."""
    return not records.is_todays(api, record) and api.verify(record)["result"] != "differs"


def add_records(model, scratch):
    path, recorded = write_model(scratch, model), records.read(model)
    with Api(path) as api:
        cases = [
            case
            for name, case in records.CASES[model].items()
            if name not in recorded or is_corrected(api, recorded[name])
        ]
        new = [api.send(case.url, case.request).record for case in cases]
        for record in new:
            records.assert_shows_its_feature(api, model, record)
    add_checksum(model, lambda: checksum(path))
    append_records(records.path_of(model), new)


def add_encoder_records(model, scratch):
    path, recorded = encoders.write_model(scratch, model), encoders.read(model)
    with Api(path) as api:
        cases = [case for name, case in encoders.requests(model).items() if name not in recorded]
        append_records(encoders.path_of(model), [api.send(*case).record for case in cases])
    add_checksum(model, lambda: checksum(path))


def add_stored_files(scratch):
    release = subprocess.check_output([PROGRAM, "--version"], text=True).split()[-1]
    if not (stored.RELEASES / release).exists():
        stored.write(scratch / release, scratch)
        shutil.copytree(scratch / release, stored.RELEASES / release, copy_function=shutil.copyfile)
        print(f"stored/{release}: added")


def main(scratch):
    for model in records.CASES:
        add_records(model, scratch)
    for model in encoders.CASES:
        add_encoder_records(model, scratch)
    new_families = [name for name in FAMILIES if name not in families.read()]
    append(families.PATH, [families.new_line(name, scratch) for name in new_families])
    for name in records.SWEPT_TOKENIZERS:
        add_checksum(
            f"unicode-{name}", lambda n=name: records.sweep_checksum(scratch / f"u-{n}", n)
        )
    current = interfaces.current(write_model(scratch, "plain"))
    for line in read_lines(interfaces.PATH):
        if line not in current:
            print(f"gone, so CHANGELOG.md needs an upgrade step: {line}")
    interfaces.PATH.write_text("".join(f"{line}\n" for line in current))
    if "--release" in sys.argv:
        add_stored_files(scratch)


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as folder:
        main(Path(folder))
