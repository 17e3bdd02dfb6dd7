"""The model hash that a config.json of each family gives, which pins how that config is read."""

import json

from forward_pass import describe
from tiny_models import make_config

from golden import FOLDER, read_lines
from golden.model_files import Model
from golden.vocabularies import JSON_TOKENIZERS

PATH = FOLDER / "families.jsonl"


def read():
    return {line["config"]["model_type"]: line for line in map(json.loads, read_lines(PATH))}


def hash_of(config, scratch):
    folder = scratch / f"family-{config['model_type']}"
    Model(config, JSON_TOKENIZERS["gpt2"]).write(folder)
    return describe(folder)["hash"]


def new_line(family, scratch):
    config = make_config(family)
    return json.dumps({"hash": hash_of(config, scratch), "config": config}, separators=(",", ":"))
