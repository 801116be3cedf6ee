"""Whole commands, timed from outside: how soon they answer, and how they scale."""

import json
import os
import statistics
import subprocess
import sys
import tempfile
import time
from pathlib import Path

COMMAND = Path(sys.executable).with_name("tfpaper")


def measure(*words: object, cache: Path, code: int = 0) -> tuple[float, int]:
    """A command's seconds, and its peak resident memory."""
    started, environment = time.perf_counter(), os.environ | {"TFPAPER_CACHE": str(cache)}
    quiet = {"stdout": subprocess.DEVNULL, "stderr": subprocess.DEVNULL}
    process = subprocess.Popen([COMMAND, *map(str, words)], env=environment, **quiet)
    _, status, usage = os.wait4(process.pid, 0)
    if os.waitstatus_to_exitcode(status) != code:
        sys.exit(f"tfpaper {' '.join(map(str, words))} did not exit with {code}")
    return time.perf_counter() - started, usage.ru_maxrss


def train(jobs: int, **settings: object) -> tuple[float, int]:
    """Train top-eigenvalue models from an empty cache, in a copy with these defaults."""
    with tempfile.TemporaryDirectory() as folder:
        book, cache = Path(folder, "copy"), Path(folder, "cache")
        measure("copy", book, cache=cache)
        notebook = json.loads((path := book / "book/pca/eigenvalues.ipynb").read_bytes())
        settings = {"panels": "dimension", "dims": 10, **settings}
        notebook["cells"][1]["source"] += [f"\n{key} = {v!r}" for key, v in settings.items()]
        path.write_text(json.dumps(notebook))
        flags = "--jobs", jobs, "--device", "cpu"
        return measure("--book", book, "train", "pca/eigenvalues", *flags, cache=cache)


def main() -> None:
    """Run every comparison."""
    with tempfile.TemporaryDirectory() as cache:
        misspelt = ["run", "sparse/selection", "-p", "jstar", "4"]
        for words, code in ((["--help"], 0), (["list"], 0), (misspelt, 2)):
            times = [measure(*words, cache=Path(cache), code=code)[0] for _ in range(5)]
            print(f"tfpaper {' '.join(words)}: {statistics.median(times):.2f} s")

    one, two = (train(jobs, steps=2500, seeds=[0, 1])[0] for jobs in (1, 2))
    print(f"Two runs: {one:.0f} s as one job, {two:.0f} s as two, {one / two:.2f} times as fast")

    (short, less), (long, more) = (train(1, steps=steps, layers=1) for steps in (800, 8000))
    print(f"Ten times the steps: {long / short:.1f} times the time, {more / less:.3f} the memory")


if __name__ == "__main__":
    main()
