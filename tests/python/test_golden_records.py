"""Contract 1 from end to end: files and a request give the reply that they always have.

A failure here is a broken promise. Mend the code, never the record: see docs/spec/compatibility.md.
"""

import json

import pytest
from exchanges import Api, assert_stream_equals_whole
from golden import FOLDER, records
from golden.model_files import checksum
from golden.models import ARCHITECTURES, MODELS, write_model
from golden.vocabularies import JSON_TOKENIZERS
from tokenizer_support import PATTERNS


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    return tmp_path_factory.mktemp("golden")


@pytest.mark.parametrize("model", MODELS)
def test_each_record_verifies_and_is_generated_again(samebits, models, model):
    path, cases = write_model(models, model), records.CASES[model]
    golden = {name: record for name, record in records.read(model).items() if name in cases}
    assert checksum(path) == records.read_checksums()[model], "the test wrote another model"
    assert {name: record["request"] for name, record in golden.items()} == {
        name: case.request for name, case in cases.items()
    }, "a new case needs tests/python/add_golden.py, and an old one may not change"

    verified = samebits("verify", "-m", path, "--threads=1", "--json", records.path_of(model))
    results = [each["result"] for each in json.loads(verified.stdout)["records"]]
    for record, result in zip(records.read_all(model), results, strict=True):
        assert result == "match" or (result == "tokens_match" and record not in golden.values())
    with Api(path) as api:
        for name, record in golden.items():
            assert records.is_todays(api, record), name
            assert_stream_equals_whole(api, record["url"], record["request"])
            records.assert_shows_its_feature(api, model, record)


def test_a_record_fails_under_drift(models):
    record = records.read("llama")["sample"]
    with Api(write_model(models, "llama"), 0, "drift") as api:
        drifted = api.ask(record["url"], record["request"])
    assert drifted["choices"][0]["digest"] != record["response"]["choices"][0]["digest"]


def test_every_file_of_records_has_its_model_and_every_pattern_has_records():
    assert {path.stem for path in (FOLDER / "records").iterdir()} == set(MODELS)
    steps = json.dumps([tokenizer.steps for tokenizer in JSON_TOKENIZERS.values()])
    assert all(
        json.dumps(PATTERNS[name]) in steps
        for name in PATTERNS.keys() - {"gpt2", "llama3-respelled", "lfm2.5"}
    )


@pytest.mark.parametrize("gguf", [False, True])
def test_the_sample_tells_every_tokenizer_from_the_others(gguf):
    ids = {
        repr(model.tokenizer): records.read(name)["sample"]["response"]["choices"][0]
        for name, model in ARCHITECTURES.items()
        if name.endswith(".gguf") == gguf
    }
    assert len({tuple(choice["prompt_token_ids"]) for choice in ids.values()}) == len(ids) > 5


@pytest.mark.slow
@pytest.mark.parametrize("name", records.SWEPT_TOKENIZERS)
def test_the_unicode_tables_give_the_same_ids(tmp_path, name):
    expected = records.read_checksums()[f"unicode-{name}"]
    assert records.sweep_checksum(tmp_path / name, name) == expected
