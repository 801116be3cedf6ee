"""The choice of device, the number of jobs and the messages, with GPUs that are only pretended."""

import os
import subprocess
import sys
from pathlib import Path
from types import SimpleNamespace

import pytest
import torch
from conftest import ROOT, cli, tiny_pca

from tfpaper import plans
from tfpaper._engine.commands import building, training
from tfpaper._engine.outline import Outline
from tfpaper._engine.site import summaries
from tfpaper.errors import TfpaperError
from tfpaper.report import kernel
from tfpaper.runs import gpus, machine, workers
from tfpaper.runs.recipe import Inputs
from tfpaper.runs.record import Record
from tfpaper.runs.stored import StoredRuns


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
@pytest.mark.parametrize("command", [["train"], ["build"], ["run", "sparse/selection"]])
def test_cuda_without_cuda_is_a_clear_error(command):
    result = cli(*command, "--device", "cuda")
    assert result.exit_code == 1 and "device cuda was asked for" in result.output


def pretend_gpus(monkeypatch, *capabilities):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "init", lambda: None)
    monkeypatch.setattr(torch.cuda, "device_count", lambda: len(capabilities))
    monkeypatch.setattr(torch.cuda, "get_device_capability", lambda i: capabilities[i])
    monkeypatch.setattr(
        torch.cuda, "get_arch_list", lambda: ["sm_100", "sm_75", "sm_90a", "sm_120"]
    )
    monkeypatch.setattr(
        torch.cuda, "get_device_properties", lambda name: SimpleNamespace(uuid=name)
    )
    gpus._was_full.cache_clear()


def pretend_driver(monkeypatch, *answers):
    """GPUs of which nvidia-smi says this, and on which a CUDA context must not be opened."""
    pretend_gpus(monkeypatch, *len(answers) * [(9, 0)])
    cases = ""
    for index, (state, _, holder) in enumerate(said.partition(" held by ") for said in answers):
        cases += f"*:{index}--query-gpu*) echo '{state}';; *:{index}*) echo '{holder}';; "
    Path("nvidia-smi").write_text(f"#!/bin/sh\ncase $1$2 in {cases}esac\n")
    Path("nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(Path.cwd()))
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: pytest.fail("it opened a context"))


def specs(chapter):
    return [run.spec for run in plans.make_plan(chapter, {}, {}).runs()]


def test_a_gpu_that_torch_has_no_kernels_for_is_passed_over(monkeypatch):
    pretend_gpus(monkeypatch, (7, 0), (7, 5), (8, 6), (11, 0), (12, 1))
    assert gpus.devices("auto") == ["cuda:1", "cuda:4"]
    pretend_gpus(monkeypatch, (6, 1))
    assert gpus.devices("auto") == ["cpu"]
    assert (
        "no kernels for GPU 0, of compute capability 6.1" in cli("train", "--device", "cuda").output
    )


def test_ptx_serves_every_later_gpu(monkeypatch):
    pretend_gpus(monkeypatch, (8, 6), (9, 0), (12, 0))
    monkeypatch.setattr(torch.cuda, "get_arch_list", lambda: ["compute_90"])
    assert gpus.devices("auto") == ["cuda:1", "cuda:2"]


@pytest.mark.parametrize(
    ("answers", "expected"),
    [
        (["200, Default", "80000, Default"], [1, 1, 1, 1]),
        (["2000, Default", "80000, Default"], [1, 0, 1, 1]),
        (["4000, Default", "2000, Default"], [0, 1, 0]),
        (["200, Default", "300, Default"], [1]),
        (["80000, Exclusive_Process", "80000, Exclusive_Process", "80000, Prohibited"], [0, 1]),
        (["80000, Exclusive_Process held by 1", "200, Default"], [1]),
    ],
)
def test_each_gpu_gets_the_processes_that_it_has_room_for(answers, expected, monkeypatch):
    pretend_driver(monkeypatch, *answers)
    assert gpus.seats("auto", run_bytes=1e9, jobs=4) == [f"cuda:{index}" for index in expected]


def test_a_chapter_or_a_dask_worker_passes_over_a_full_gpu(monkeypatch):
    pretend_driver(monkeypatch, "200, Default", "80000, Default")
    assert gpus.devices("cuda") == ["cuda:1"]


def test_torch_is_asked_where_the_driver_does_not_tell(monkeypatch):
    pretend_driver(monkeypatch, "[N/A], Default")
    monkeypatch.setattr(torch.cuda, "mem_get_info", lambda _: (4e9, 80e9))
    assert gpus.seats("cuda", run_bytes=1e9, jobs=4) == ["cuda:0", "cuda:0"]


def test_an_old_driver_is_named(monkeypatch, tmp_path):
    monkeypatch.setattr(torch.cuda, "device_count", lambda: 1)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    result = cli("--book", tiny_pca(tmp_path / "copy"), "train")
    assert (
        result.exit_code == 0 and "this driver" in result.output and "pytorch.org" in result.output
    )
    assert "this driver" in cli("train", "--device", "cuda").output


def test_workers_are_spread_over_the_gpus(monkeypatch):
    pretend_gpus(monkeypatch, (9, 0), (9, 0))
    monkeypatch.setattr(workers.Loop, "advance", lambda self, *_: Record({"on": self.device}))
    spec = specs("pca/eigenvalues")[0]

    def used(device, slot):
        work = workers.Slice(spec, StoredRuns(print).origin(spec), None, Record({}), 1, device)
        return workers.compute(work, slot).spec["on"]

    assert [used("auto", slot) for slot in range(3)] == ["cuda:0", "cuda:1", "cuda:0"]
    assert used("cpu", 1) == "cpu"


def test_live_runs_stay_on_the_cpu_unless_a_gpu_is_asked_for(monkeypatch):
    pretend_gpus(monkeypatch, (9, 0))
    assert gpus.devices_for(specs("sparse/selection")[0], "cuda") == ["cuda:0"]
    runs = kernel.gather(plans.make_plan("sparse/selection", {"steps": 2}, {}), print)
    assert {record.provenance["device"] for record in runs.records} == {"cpu"}


@pytest.mark.parametrize(("free", "jobs"), [(80000, [16]), (3800, [3, 16])])
def test_the_default_jobs_use_the_cores_as_far_as_the_gpu_s_memory_allows(free, jobs, monkeypatch):
    pretend_driver(monkeypatch, "200, Default", f"{free}, Default")
    monkeypatch.setattr(machine, "cores", lambda: 16)
    monkeypatch.setattr(machine, "memory", lambda: 128e9)
    monkeypatch.setattr(workers, "local", lambda count, seats=(): (count, seats))
    wanted = specs("pca/eigenvalues") + specs("sparse/against-the-lasso")
    crews = list(training._crews(wanted, training.Options(), "auto"))
    assert [count for _, (count, _) in crews] == jobs and crews[0][1][1] == jobs[0] * ["cuda:1"]
    assert sum(len(share) for share, _ in crews) == len(wanted)


@pytest.mark.parametrize(("asked", "given"), [("cpu", "cpu"), ("cuda", "auto")])
def test_with_a_scheduler_live_runs_still_keep_to_the_cpu(asked, given, monkeypatch):
    def execute(name, source, parameters, **_):
        raise LookupError(parameters["device"])

    monkeypatch.setattr(building, "execute", execute)
    with pytest.raises(LookupError, match=given):
        cli("run", "sparse/selection", "--device", asked, "--scheduler", "tcp://127.0.0.1:1")


@pytest.mark.parametrize(
    "error",
    [
        torch.OutOfMemoryError("CUDA out of memory. Tried to allocate 2.00 GiB"),
        torch.AcceleratorError("CUDA error: out of memory"),
        RuntimeError("CUDA error: CUBLAS_STATUS_ALLOC_FAILED when calling `cublasCreate(handle)`"),
        RuntimeError("MPS backend out of memory (MPS allocated: 9.01 GB)"),
    ],
)
def test_each_way_to_run_out_of_memory_is_named(error, monkeypatch, tmp_path):
    def fail(*_):
        raise error

    monkeypatch.setattr(workers.Loop, "advance", fail)
    result = cli("--book", tiny_pca(tmp_path / "copy"), "train", "--jobs", 1)
    assert result.exit_code == 1 and "ran out of memory" in result.output
    assert "--jobs" not in result.output


def test_the_status_page_names_the_gpu(monkeypatch):
    pretend_gpus(monkeypatch, (9, 0))
    monkeypatch.setattr(torch.cuda, "get_device_name", lambda _: "Pretended H100")
    assert "Pretended H100" in summaries.fill("<!-- status -->", "status.md", [], Outline())


@pytest.mark.skipif(torch.cuda.is_available(), reason="there is a GPU")
@pytest.mark.processes
def test_the_check_of_a_gpu_fails_without_one_and_can_be_rehearsed():
    command = [sys.executable, ROOT / "benchmarks/gpu.py", "--out", "report.md"]
    done = subprocess.run(command, capture_output=True, text=True)
    assert done.returncode == 1 and "needs a GPU" in done.stderr
    subprocess.run([*command, "--rehearse"], check=True)
    report = Path("report.md").read_text()
    assert report.startswith("# A rehearsal") and "| agrees |" in report and "was built" in report


def test_gpus_that_others_hold_get_no_process(monkeypatch):
    pretend_driver(monkeypatch, "80000, Exclusive_Process held by 1", "80000, Prohibited")
    with pytest.raises(TfpaperError, match="held by another process"):
        gpus.seats("cuda", run_bytes=1e9, jobs=16)


def test_only_the_gpus_that_cuda_itself_finds_are_asked_about(monkeypatch):
    pretend_gpus(monkeypatch, (9, 0))
    counts = [2]  # NVML's count, until CUDA has started
    monkeypatch.setattr(torch.cuda, "init", lambda: counts.append(1))
    monkeypatch.setattr(torch.cuda, "device_count", lambda: counts[-1])
    assert gpus.survey() == (["cuda:0"], "")


@pytest.mark.processes
@pytest.mark.parametrize(("visible", "seen"), [(None, "1"), ("GPU-a,GPU-b", "GPU-b")])
def test_a_worker_sees_its_own_gpu_alone(visible, seen, monkeypatch):
    monkeypatch.setenv(gpus.VISIBLE, visible or "")
    if not visible:
        monkeypatch.delenv(gpus.VISIBLE)
    with workers.pools(["cuda:1", "cpu"], 1) as pools:
        assert [pool.submit(os.getenv, gpus.VISIBLE).result() for pool in pools] == [seen, ""]


def test_adam_on_the_cpu_asks_no_gpu_about_its_stream(monkeypatch):
    pretend_gpus(monkeypatch, (9, 0))
    monkeypatch.setattr(torch.accelerator, "current_stream", lambda: pytest.fail("it asked"))
    monkeypatch.setattr(torch.cuda, "is_current_stream_capturing", lambda: pytest.fail("it asked"))
    spec = specs("pca/eigenvalues")[0].short
    assert workers.Loop(spec, Inputs(), "cpu").advance().status == "finished"
    assert torch.cuda.is_available()
