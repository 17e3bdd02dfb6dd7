"""An embedder's and a reranker's files and requests give the replies that they always have."""

import json

import pytest
from exchanges import Api
from golden import encoders, records
from golden.model_files import checksum


@pytest.mark.parametrize("model", encoders.CASES)
def test_each_record_verifies_and_is_computed_again(samebits, tmp_path, model):
    path, golden = encoders.write_model(tmp_path, model), encoders.read(model)
    assert checksum(path) == records.read_checksums()[model], "the test wrote another model"
    recorded = {name: (record["url"], record["request"]) for name, record in golden.items()}
    assert recorded == encoders.requests(model), "a new case needs tests/python/add_golden.py"

    verified = samebits("verify", "-m", path, "--strict", "--json", encoders.path_of(model))
    assert json.loads(verified.stdout)["counts"]["match"] == len(golden)
    with Api(path) as api:
        for name, record in golden.items():
            assert record["status"] == 200 and records.is_todays(api, record), name
