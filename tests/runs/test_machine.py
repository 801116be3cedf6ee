"""The limits that a machine sets, in files made up here, and the arithmetic of a recorded run."""

import os
import subprocess
import sys

import joblib
import psutil
import pytest

from tfpaper.runs import machine

JOB = "system.slice/slurmstepd.scope/job_7"


@pytest.fixture
def cgroups(monkeypatch, tmp_path):
    """Puts the process in the given cgroups, on a machine of 16 cores and 25 GB."""
    large = psutil.virtual_memory()._replace(total=25 * 10**9)
    monkeypatch.setattr(psutil, "virtual_memory", lambda: large)
    monkeypatch.setattr(joblib, "cpu_count", lambda: 16)
    monkeypatch.setattr(machine, "CGROUPS", tmp_path)
    monkeypatch.setattr(machine, "MEMBERSHIP", tmp_path / "membership")
    for name in [name for name in os.environ if name.startswith("SLURM_")]:
        monkeypatch.delenv(name)

    def join(membership, files):
        for name, text in (files | {"membership": membership}).items():
            (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
            (tmp_path / name).write_text(f"{text}\n")

    return join


@pytest.mark.parametrize(
    ("membership", "files", "gigabytes"),
    [
        (f"0::/{JOB}", {f"{JOB}/memory.max": "max"}, 25),
        ("0::/", {"memory.max": 3 * 10**9}, 3),
        (f"0::/{JOB}/task", {f"{JOB}/memory.max": 2 * 10**9, "memory.max": 3 * 10**9}, 2),
        (f"0::/{JOB}", {"another/memory.max": 10**9}, 25),
        (
            f"5:cpu,cpuacct:/\n4:memory:/{JOB}/step\n0::/",
            {f"memory/{JOB}/memory.limit_in_bytes": 2 * 10**9},
            2,
        ),
    ],
)
def test_memory_is_the_least_limit_of_the_cgroups_above(cgroups, membership, files, gigabytes):
    cgroups(membership, files)
    assert machine.memory() == gigabytes * 10**9


@pytest.mark.parametrize(
    ("job", "total"),
    [
        ({"MEM_PER_NODE": 2048}, 2**31),
        ({"MEM_PER_CPU": 512, "CPUS_ON_NODE": 4}, 2**31),
        ({"MEM_PER_NODE": 0}, 25e9),
    ],
)
def test_slurm_s_word_counts_where_no_cgroup_enforces_it(cgroups, monkeypatch, job, total):
    for name, value in job.items():
        monkeypatch.setenv(f"SLURM_{name}", str(value))
    assert machine.memory() == total


def test_a_quota_of_cores_counts_below_the_root(cgroups):
    cgroups(f"0::/{JOB}/task", {f"{JOB}/cpu.max": "250000 100000", "cpu.max": "max 100000"})
    assert machine.cores() == 3


SWITCHES = """
import torch
from torch import backends
from torch.backends import cuda, cudnn, mkldnn
from tfpaper.runs import machine

parts = backends, cudnn, cuda.matmul, cudnn.conv, cudnn.rnn, mkldnn.matmul, mkldnn.conv

def state():
    sums = cuda.matmul.allow_bf16_reduced_precision_reduction
    return {part: part.fp32_precision for part in parts} | {"rounded sums": sums}

for wish in (
    "pass",
    "torch.set_float32_matmul_precision('medium')",
    "cudnn.allow_tf32 = False",
    "backends.fp32_precision = 'tf32'",
    "cudnn.fp32_precision = 'tf32'; cudnn.conv.fp32_precision = 'ieee'",
):
    exec(wish)
    before = state()
    with machine.repeatable():
        for _ in range(2):
            assert set(state().values()) <= {"ieee", "none", False}, (wish, state())
            assert not cudnn.allow_tf32 and not cuda.matmul.allow_tf32, wish
            with cudnn.flags(enabled=False), mkldnn.flags(enabled=False):
                pass
    assert state() == before and before["rounded sums"], (wish, before, state())
    if wish == "pass":
        assert cudnn.allow_tf32
"""


@pytest.mark.processes
def test_a_run_has_full_precision_lets_a_model_set_flags_and_gives_the_settings_back():
    done = subprocess.run([sys.executable, "-c", SWITCHES], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
