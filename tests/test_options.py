"""An option of `audit` is one field of the settings."""

import inspect
import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import unlearnscope
from unlearnscope import api
from unlearnscope.errors import UserError
from unlearnscope.study.options import as_tables

PAGE = (Path(__file__).parents[1] / "docs" / "contributing.md").read_text()
FIELD = re.search(r"## Add an option.*?```python\n(.*?)```", PAGE, re.DOTALL)[1]
USES = """
import json, sys
from streamlit.testing.v1 import AppTest
from typer.testing import CliRunner
from unlearnscope import api
from unlearnscope.cli.commands import app
from unlearnscope.study.study_file import check_study, read_study

studies = []

def keep(study, *_):
    studies.append(study)
    return {}

api._run = keep
api.audit("owner/model", facts="facts.csv", name="it")
api.audit("owner/model", facts="facts.csv", name="it", patience=4)
CliRunner().invoke(app, "audit --model owner/model --facts facts.csv --name it --patience 5 --json")
studies.append(read_study("study.toml"))

def page():
    import streamlit as st
    from unlearnscope.dashboard import study_form
    study_form.link_button = lambda *_, **__: None  # there is no other page here
    st.session_state.table = study_form.study_form()

form = AppTest.from_function(page, default_timeout=120).run()
next(field for field in form.number_input if field.label == "Patience").set_value(7).run()
studies.append(check_study(form.session_state.table))
flags = " ".join(CliRunner().invoke(app, "audit --help").output.split())
print(json.dumps([[study.audit.patience for study in studies], flags, api.audit.__doc__]))
"""


def test_a_new_field_is_a_keyword_a_flag_a_key_and_a_field_of_the_form(tmp_path):
    package = shutil.copytree(Path(unlearnscope.__file__).parent, tmp_path / "unlearnscope")
    settings, table = package / "study" / "settings.py", "class Auditing(Settings):"
    settings.write_text(settings.read_text().replace(table, f"{table}\n    {FIELD}"))
    (tmp_path / "study.toml").write_text('model.base = "owner/model"\naudit.patience = 6\n[facts.generate]')
    (tmp_path / "uses.py").write_text(USES)
    variables = {**os.environ, "UNLEARNSCOPE_HOME": str(tmp_path / "home")}
    printed = subprocess.check_output([sys.executable, "uses.py"], cwd=tmp_path, env=variables)

    values, flags, docstring = json.loads(printed)
    assert values == [3, 4, 5, 6, 7]
    assert (
        "--patience N How often a refused question is asked again." in flags and "default: 3; x>=1" in flags
    )
    assert "patience: How often a refused question is asked again." in docstring


def test_the_signature_shows_the_options_and_a_misspelt_one_is_named():
    keywords = inspect.signature(api.audit).parameters
    assert (str(keywords["folds"]), keywords["ask"].default) == ("folds: int = 5", None)
    with pytest.raises(TypeError, match=r"no keyword 'fold'. Did you mean folds\?"):
        api.audit("owner/model", facts="facts.csv", fold=3)


@pytest.mark.parametrize(
    ("options", "table", "settings"),
    [
        ({"system": "", "date": None}, "model", {"system": ""}),
        ({"columns": "q=question"}, "facts", {"columns": {"q": "question"}}),
        ({"choices": Path("q.json")}, "audit", {"choice_files": ["q.json"]}),
        ({"benchmark": "wmdp", "choices": "q.json"}, "benchmark", {"name": "wmdp", "data": "q.json"}),
        ({"benchmark": "wmdp", "benchmark_data": "d", "choices": "q"}, "audit", {"choice_files": ["q"]}),
    ],
)
def test_options_become_settings(options, table, settings):
    assert as_tables(options)[table] == settings


def test_a_split_needs_a_benchmark():
    with pytest.raises(UserError, match="need --benchmark"):
        as_tables({"split": "bio"})
