"""Real processes that are interrupted, killed, short of disk, run twice at once, or on Dask."""

import json
import os
import pty
import resource
import signal
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress

import dask.config
import psutil
import pytest
from conftest import cli, edit, finish, gone, results, start, tiny_pca, wait_for
from distributed import Client, LocalCluster
from small import small_book

from tfpaper import plans
from tfpaper.errors import TfpaperError
from tfpaper.report import kernel
from tfpaper.runs import machine, progress, queue, workers
from tfpaper.runs.record import Record
from tfpaper.runs.stored import StoredRuns

CPU = "--device", "cpu"


@pytest.fixture(scope="module")
def reference(tmp_path_factory):
    """A book of two runs that idle for three seconds each, and their results if all goes well."""
    folder = tmp_path_factory.mktemp("reference")
    book = small_book(folder / "copy")
    idle = "        __import__('time').sleep(0.01)\n        x = stream"
    edit(book / "book/line_plan.py", "        x = stream", idle)
    edit(book / "book/line.ipynb", "[0, 1, 2]", "[0]")
    edit(book / "book/line.ipynb", "steps = 100", "steps = 300")
    environment = os.environ | {"TFPAPER_CACHE": str(folder / "cache")}
    output = finish(start("--book", book, "train", "--jobs", 1, *CPU, env=environment))
    assert len(results(folder / "cache")) == 2
    return book, results(folder / "cache"), output


def checkpoint(tmp_path):
    return next(tmp_path.glob("cache/checkpoints/[!.]*/record.json"), None)


@pytest.mark.parametrize(("how", "jobs"), [("kill -9", 2), ("Ctrl-C", 2), ("Ctrl-C", 1)])
@pytest.mark.processes
def test_a_stopped_run_resumes_to_the_same_result(reference, how, jobs, tmp_path):
    book, expected, _ = reference
    process = start("--book", book, "train", "--jobs", jobs, *CPU, start_new_session=True)
    wait_for(lambda: checkpoint(tmp_path))
    children = psutil.Process(process.pid).children()
    assert (len(children) >= 2) == (jobs == 2)
    if how == "kill -9":
        process.kill()
        finish(process, -signal.SIGKILL)
    else:
        os.killpg(process.pid, signal.SIGINT)
        output = finish(process, 130)
        assert "Interrupted" in output and "Traceback" not in output
    wait_for(lambda: all(map(gone, children)))
    assert "would resume" in cli("--book", book, "train", "--dry-run").output
    assert "resumes from step" in cli("--book", book, "train", "--jobs", 1, *CPU).output
    assert results(tmp_path / "cache") == expected and not checkpoint(tmp_path)


def test_however_long_a_run_is_it_is_saved_well_within_each_minute(tmp_path):
    spec, asked = next(plans.make_plan("pca/eigenvalues", {}, {}).runs()).spec, []
    stored = StoredRuns(print, published=False)

    def worker(work):
        saved = [stored.checkpoints.get(name).step for name in stored.checkpoints.names()]
        assert saved == [len(asked)] * bool(asked)
        asked.append(work.seconds)
        status = "running" if len(asked) < 20 else "finished"
        return Record(spec.described(), status, len(asked), provenance={"seconds": 1})

    queue.train([spec], stored, [worker], progress.Progress([spec], print), device="cpu")
    assert len(asked) == 20 and max(asked) <= 30


@pytest.mark.skipif(sys.platform != "linux", reason="needs prlimit")
@pytest.mark.processes
def test_a_full_disk_loses_nothing(reference, tmp_path):
    book, expected, _ = reference
    process = start("--book", book, "train", "--jobs", 1, *CPU)
    wait_for(lambda: checkpoint(tmp_path))
    resource.prlimit(process.pid, resource.RLIMIT_FSIZE, (100, 100))  # every write now fails
    output = finish(process, 1)
    assert "cannot write" in output and "Traceback" not in output
    output = cli("--book", book, "train", "--jobs", 1, *CPU).output
    assert "resumes from step" in output and "Damaged" not in output
    assert results(tmp_path / "cache") == expected


@pytest.mark.processes
def test_two_commands_share_a_cache_and_train_each_run_once(reference, tmp_path):
    book, expected, _ = reference
    both = [start("--book", book, "train", "--jobs", 1, *CPU) for _ in range(2)]
    assert "".join(map(finish, both)).count("finished at step") == 2
    assert results(tmp_path / "cache") == expected


def test_a_chapter_does_not_wait_for_an_optional_run_that_is_still_training():
    given = {"panels": "dimension", "dims": 3, "steps": 2, "n_test": 8, "device": "cpu"}
    plan = plans.make_plan("pca/eigenvalues", given, {})
    busy = next(run.spec for run in plan.runs() if run.optional)
    with ThreadPoolExecutor() as pool, StoredRuns(print).checked_out(busy, fresh=False):
        runs = pool.submit(kernel.gather, plan, print).result(timeout=120)
    assert runs.seeds == [0] and len(runs.records) == 1


@pytest.mark.processes
def test_dask_gives_the_serial_results_though_a_worker_is_killed(reference, tmp_path):
    book, expected, _ = reference
    elsewhere = os.environ | {"TFPAPER_CACHE": str(tmp_path / "unused")}

    def launch(*words, **settings):
        command = [sys.executable, "-m", "dask", *words, "--host", "127.0.0.1", "--no-dashboard"]
        command += ["--dashboard-address", "127.0.0.1:0"]
        return subprocess.Popen(command, env=elsewhere | settings, stderr=subprocess.DEVNULL)

    def address():
        with suppress(OSError, ValueError):
            return json.loads((tmp_path / "scheduler.json").read_text())["address"]

    cluster = [launch("scheduler", "--port", "0", "--scheduler-file", "scheduler.json")]
    try:
        where = wait_for(address)
        words = "worker", where, "--nthreads", "1", "--no-nanny"  # the scheduler lacks the book
        cluster += [launch(*words, TFPAPER_BOOK=str(book)) for _ in range(2)]
        with Client(where) as client:
            client.wait_for_workers(2, timeout=120)
            process = start("--book", book, "train", "--scheduler", where, *CPU)
            wait_for(lambda: checkpoint(tmp_path) and all(client.processing().values()))
        cluster[1].kill()
        finish(process)
    finally:
        for member in cluster:
            member.kill()
            member.wait()
    assert results(tmp_path / "cache") == expected and not (tmp_path / "unused").exists()


@pytest.mark.processes
def test_a_scheduler_that_goes_away(reference, tmp_path, monkeypatch):
    monkeypatch.setenv("TFPAPER_BOOK", str(reference[0]))
    options = {"n_workers": 1, "processes": False, "dashboard_address": None, "protocol": "tcp"}
    impatient = os.environ | {"DASK_DISTRIBUTED__COMM__TIMEOUTS__CONNECT": "2s"}
    command = "--book", reference[0], "train", *CPU, "--scheduler"
    with LocalCluster(host="127.0.0.1", **options) as cluster:
        process = start(*command, cluster.scheduler_address, env=impatient)
        wait_for(lambda: checkpoint(tmp_path))
        cluster.sync(cluster.scheduler.close)
        output = finish(process, 1)
    assert "went away" in output.splitlines()[-1] and "Traceback" not in output


def test_a_command_whose_workers_have_all_gone_says_so_and_stops(monkeypatch):
    monkeypatch.setattr(workers, "WAIT_FOR_WORKERS_SECONDS", 1)
    monkeypatch.setattr(workers, "POLL_SECONDS", 0.1)
    options = {"n_workers": 1, "processes": False, "dashboard_address": None, "protocol": "tcp"}
    spec, said = next(plans.make_plan("pca/eigenvalues", {}, {}).runs()).spec, []
    with (
        LocalCluster(host="127.0.0.1", **options) as cluster,
        workers.cluster(cluster.scheduler_address, None, said.append) as (worker,),
    ):
        cluster.scale(0)
        wait_for(lambda: not cluster.scheduler.workers)
        with pytest.raises(TfpaperError, match=r"All workers .* have gone. The same command"):
            worker(workers.Slice(spec, "", None, None, 1, "cpu"))
    assert "Waiting" in said[0]


def test_a_scheduler_that_is_not_there(tmp_path):
    book = tiny_pca(tmp_path / "copy")
    with dask.config.set({"distributed.comm.timeouts.connect": "0.2s"}):
        result = cli("--book", book, "train", "--scheduler", "tcp://127.0.0.1:1")
    assert result.exit_code == 1 and "no Dask scheduler answers at" in result.output


@pytest.mark.processes
def test_a_log_gets_a_few_lines_and_a_terminal_a_bar(reference, tmp_path):
    log = reference[2]
    assert len(log.splitlines()) <= 6 and "\x1b" not in log and "left" in log
    ours, theirs = pty.openpty()
    book, environment = small_book(), os.environ | {"TERM": "xterm"}
    process = start("--book", book, "train", *CPU, stdout=theirs, env=environment)
    os.close(theirs)
    screen = b""
    with suppress(OSError):
        while chunk := os.read(ours, 4096):
            screen += chunk
    assert process.wait() == 0 and "━" in screen.decode() and "100%" in screen.decode()


def test_time_remaining_follows_the_pace(monkeypatch):
    spec, lines, clock = next(plans.make_plan("sparse/cifar", {}, {}).runs()).spec, [], [0]
    monkeypatch.setattr(progress.time, "monotonic", lambda: clock[0])
    report = progress.Progress([spec], lines.append)
    report.found(spec, Record({}, step=400))
    for clock[0], step in ((30, 420), (600, 800)):
        report.trained(spec, Record({}, step=step))
    assert lines[1:] == ["50% done: 0 of 1 runs, about 20 min left"]


def test_the_default_jobs_respect_quotas_and_slurm(monkeypatch):
    monkeypatch.setattr(os, "cpu_count", lambda: 64)
    monkeypatch.setattr(os, "sched_getaffinity", lambda _: range(64), raising=False)
    quota = "joblib.externals.loky.backend.context._cpu_count_cgroup"
    monkeypatch.setattr(quota, lambda *_: 6)
    assert machine.cores() == 6
    monkeypatch.setenv("SLURM_CPUS_PER_TASK", "3")
    assert machine.cores() == 3
