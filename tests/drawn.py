"""Checks each figure and table while its chapter runs.

    python tests/drawn.py pca/eigenvalues sparse/cifar    # executes these chapters, and no more
    python tests/drawn.py build --pdf                     # checks a `tfpaper build` as it runs

Its download must hold all that it shows (held.py), and a figure must be legible both wide and in a
paper's column (legible.py).
"""

import json
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import held
import legible

# Marks that a figure moves aside so that they can be seen, with the coordinate that is not data.
NUDGED = {"pca-figure-5": ("points", "x"), "pca-tables-passes": ("line", "y")}
REPORTS = "DRAWN_REPORTS"
START = "import sys; sys.path.append({!r}); import drawn; sys.path.pop(); drawn.watch()"


def watch():
    """In a chapter's kernel, write a report on each figure and table as it is shown."""
    from tfpaper.report import Chapter, exports, tables

    show, encoded, as_text = Chapter._exhibit, exports.encoded, tables.as_text
    faults, lines = [], []  # of the figure or the table that is about to be shown

    def saved(figure, kind="png", *rest):
        if kind != "pdf":
            return encoded(figure, kind, *rest)
        column = figure.get_figwidth() == exports.COLUMN_INCHES
        with legible.watching(figure, column=column) as found:
            file = encoded(figure, kind, *rest)
        faults.extend(f"{'in a column' if column else 'at full width'}, {x}" for x in found)
        return file

    def written(frame):
        lines[:] = as_text(frame)
        return list(lines)

    def checked(self, anchor, runs, caption, numbers, **parts):
        show(self, anchor, runs, caption, numbers, **parts)
        if anchor in self.figures:
            seeds, nudged = runs.seeds if runs else (), NUDGED.get(anchor)
            lacks = held.figure_lacks(self.figures[anchor], tables.csv(numbers), seeds, nudged)
        else:
            lacks = held.table_lacks(lines, tables.csv(numbers))
        if lacks:
            faults.append(f"its download ({', '.join(map(str, numbers.columns))}) lacks")
        report = [self.name, anchor, [*dict.fromkeys(faults), *(f"  {x}" for x in lacks)]]
        Path(os.environ[REPORTS], f"{anchor}.json").write_text(json.dumps(report))
        faults.clear()

    Chapter._exhibit, exports.encoded, tables.as_text = checked, saved, written


def execute(names):
    """Execute chapters as a plain build does, and count those that fail."""
    from tfpaper import locations
    from tfpaper._engine.site.execute import execute
    from tfpaper.errors import TfpaperError
    from tfpaper.plans import notebooks

    book, failed = locations.book(), 0
    for name in (notebooks.chapter_name(name, book) for name in names):
        try:
            execute(name, notebooks.chapters(book)[name], {}, as_published=True)
        except TfpaperError as error:
            print(f"{error}\nIts later figures are not checked.")
            failed += 1
    return failed


def main(words):
    with tempfile.TemporaryDirectory() as folder:
        start = Path(folder, "start.py")  # IPython runs it as each kernel starts
        start.write_text(f"exec({START.format(str(Path(__file__).resolve().parent))!r}, {{}})")
        os.environ.update({REPORTS: folder, "PYTHONSTARTUP": str(start)})
        if {"build", "publish", "run"} & set(words):
            failed = subprocess.call([sys.executable, "-m", "tfpaper", *words])
        else:
            failed = execute(words)
        reports = sorted(json.loads(path.read_text()) for path in Path(folder).glob("*.json"))
    faulty = [report for report in reports if report[-1]]
    for chapter, anchor, found in faulty:
        print(f"{chapter}, {anchor}:", *found, sep="\n  ")
    print(f"{len(reports) - len(faulty)} of {len(reports)} figures and tables have no fault.")
    return 1 if failed or faulty or not reports else 0


if __name__ == "__main__":
    sys.exit(main(sys.argv[1:]))
