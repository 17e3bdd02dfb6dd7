"""A family's config.json and weights make the same model in every release."""

import pytest
from golden import families
from tiny_models import FAMILIES


@pytest.mark.parametrize("family", FAMILIES)
def test_the_recorded_config_gives_the_recorded_hash(tmp_path, family):
    recorded = families.read().get(family)
    assert recorded, "run tests/python/add_golden.py"
    assert families.hash_of(recorded["config"], tmp_path) == recorded["hash"]
