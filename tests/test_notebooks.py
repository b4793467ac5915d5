from pathlib import Path

import nbclient
import nbformat
import pytest

pytestmark = pytest.mark.slow

NOTEBOOKS = sorted((Path(__file__).parents[1] / "notebooks").glob("*.ipynb"))


@pytest.mark.parametrize("path", NOTEBOOKS, ids=lambda path: path.stem)
def test_a_notebook_runs_and_its_own_checks_hold(path, tmp_path):
    notebook = nbclient.execute(
        nbformat.read(path, as_version=4), cwd=tmp_path, startup_timeout=300
    )
    assert all(cell.execution_count for cell in notebook.cells if cell.cell_type == "code")
