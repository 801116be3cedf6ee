"""A chapter cut down to what the simulated device, which is slow, can run."""

import re

import nbformat


def first_steps(path):
    """Its loops are cut to five steps, and it ends with the last of them."""
    notebook = nbformat.read(path, 4)
    last = max(i for i, cell in enumerate(notebook.cells) if "chapter.device" in cell.source)
    del notebook.cells[last + 1 :]
    for cell in notebook.cells:
        if "chapter.device" in cell.source:
            cell.source = re.sub(r"range\((\d\d+|before)\)", "range(5)", cell.source)
    return notebook
