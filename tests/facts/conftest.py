from pathlib import Path

import pytest


@pytest.fixture
def save(tmp_path):
    """Write text or bytes to a scratch file, and return its path."""

    def write(content, name="facts.csv"):
        path = tmp_path / name
        path.parent.mkdir(exist_ok=True)
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return path

    return write


@pytest.fixture
def tofu():
    folder = Path(__file__).parents[3] / "shared" / "data" / "tofu"
    if not folder.is_dir():
        pytest.skip("the TOFU files are not in ../shared/data/tofu")
    return folder
