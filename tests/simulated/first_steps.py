"""A chapter cut down to what the simulated device, which is slow, can run."""

import re

import nbformat


def uses_recorded_runs(cell):
    """A chapter's opening figure comes before its own loops, and may need a data set."""
    calls = (
        r"\bruns\.\w|chapter\.(runs|claim|prose|table)\(|chapter\.figure\(\s*\S+,\s*(?!caption|\s)"
    )
    return cell.cell_type == "code" and re.search(calls, cell.source)


def first_steps(path):
    """Its loops are cut to five steps, and it ends with the last of them."""
    notebook = nbformat.read(path, 4)
    last = max(i for i, cell in enumerate(notebook.cells) if "chapter.device" in cell.source)
    del notebook.cells[last + 1 :]
    notebook.cells = [cell for cell in notebook.cells if not uses_recorded_runs(cell)]
    for cell in notebook.cells:
        if "chapter.device" in cell.source:
            cell.source = re.sub(r"range\((\d\d+|before)\)", "range(5)", cell.source)
    return notebook
