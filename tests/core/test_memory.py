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


JOB = "slurm/uid_1/job_2"
# What /proc/self/cgroup says, the files under /sys/fs/cgroup, and the environment.
LIMITS = {
    "container": ("0::/", {"memory.max": 2**26}, {}),
    "version 1 container": ("4:memory:/docker/ab", {"memory/memory.limit_in_bytes": 2**26}, {}),
    "version 1 job": (
        f"5:cpu,cpuacct:/other\n4:memory:/{JOB}/step_0",
        {
            "memory/memory.limit_in_bytes": 2**63 - 4096,
            f"memory/{JOB}/memory.limit_in_bytes": 2**26,
        },
        {},
    ),
    "version 2 job": (
        f"0::/{JOB}/task_0",
        {f"{JOB}/task_0/memory.max": "max", f"{JOB}/memory.max": 2**26},
        {},
    ),
    "--mem": ("", {}, {"MEM_PER_NODE": "64"}),
    "--mem-per-cpu": ("", {}, {"MEM_PER_CPU": "16", "CPUS_ON_NODE": "4"}),
    "--mem=0": ("0::/", {"memory.max": 2**26}, {"MEM_PER_NODE": "0"}),
}


@pytest.mark.parametrize("name", LIMITS)
def test_limits_of_containers_and_batch_jobs_are_honoured(name, monkeypatch, tmp_path):
    memberships, files, variables = LIMITS[name]
    for path, text in {"own": memberships, **files}.items():
        (tmp_path / path).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / path).write_text(f"{text}\n")
    for variable, value in variables.items():
        monkeypatch.setenv(f"SLURM_{variable}", value)
    monkeypatch.setattr(memory, "_MEMBERSHIPS", tmp_path / "own")
    monkeypatch.setattr(memory, "_GROUPS", tmp_path)
    assert memory.total_memory.__wrapped__() == 2**26
