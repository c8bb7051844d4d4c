import numpy as np
import pytest

import fivesigma as fs
from fivesigma.core import memory
from validation import fit_models

EVENTS = np.linspace(0.01, 0.99, 20_000)
CALLS = {
    "stream_test": lambda path: fs.energy_test(EVENTS, EVENTS),
    "lower k": lambda path: fs.knn_test(EVENTS, EVENTS),
    "in parts": lambda path: fit_models.slope().generate(10**6),
    "lower it": lambda path: fs.gof_test(EVENTS[::99], fit_models.slope(), n_model=10**6),
    "fewer columns": lambda path: fs.read(path),
}


@pytest.mark.parametrize("remedy", CALLS)
def test_what_cannot_fit_is_refused_with_its_remedy(remedy, monkeypatch, tmp_path):
    np.save(path := tmp_path / "events.npy", np.tile(EVENTS, (10, 1)).T)
    monkeypatch.setattr(memory, "total_memory", lambda: 1e6)
    with pytest.raises(fs.InputError, match=f"needs over .* GB.*{remedy}"):
        CALLS[remedy](path)


def test_this_machine_has_a_plausible_memory():
    assert memory.total_memory() > 1e8
