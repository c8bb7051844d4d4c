"""Files that a release wrote open whole."""

import json
import shutil
from pathlib import Path

import numpy as np
import pytest

import fivesigma as fs

HERE = Path(__file__).parent


def holds(new, old):
    if isinstance(old, dict):
        return all(holds(new[key], value) for key, value in old.items())
    if isinstance(old, list):
        return len(new) == len(old) and all(map(holds, new, old, strict=True))
    return new == old


@pytest.mark.parametrize("kind", [fs.Result, fs.Comparison])
def test_json_of_version_1(kind):
    text = (HERE / f"{kind.__name__.lower()}-v1.json").read_text(encoding="utf-8")
    result = kind.from_json(text)
    assert holds(json.loads(result.to_json()), json.loads(text))
    assert "p-value" in repr(result)


def test_a_checkpoint_of_version_1_resumes(tmp_path):
    assert fs.merge([HERE / "checkpoint-v1.draws"]).n_draws == 20
    rng = np.random.default_rng(0)
    rng.normal(size=24)
    a, b = rng.normal(size=(2, 30))
    method = fs.Permutation(40, checkpoint=shutil.copy(HERE / "checkpoint-v1.draws", tmp_path))
    assert fs.energy_test(a, b, kernel=fs.kernels.Log(), method=method, rng=1).n_draws == 40
