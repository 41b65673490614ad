from pathlib import Path

import nbformat
import pytest
from nbclient import NotebookClient


@pytest.mark.slow
def test_the_example_notebook_runs_with_a_progress_bar_and_a_table(tmp_path):
    notebook = nbformat.read(Path(__file__).parents[1] / "examples" / "audit.ipynb", as_version=4)
    NotebookClient(notebook, timeout=600, resources={"metadata": {"path": tmp_path}}).execute()

    audit = next(cell for cell in notebook.cells if "api.audit(" in cell.source)
    assert "% |" in "".join(output.get("text", "") for output in audit.outputs)
    table = audit.outputs[-1].data["text/html"]
    assert "<td>original</td>\n      <td>still-known</td>" in table
    assert "<td>model</td>" in table
