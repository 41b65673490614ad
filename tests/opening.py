"""Run a page of the dashboard on the test's home, with no browser."""

from pathlib import Path

from streamlit.testing.v1 import AppTest


def opened(page: str, study: str, **parameters: str) -> AppTest:
    app = AppTest.from_file(Path(__file__).parents[1] / "app.py", default_timeout=120)
    app.query_params.update(study=study, **parameters)
    assert not app.switch_page(f"pages/{page}.py").run().exception
    return app
