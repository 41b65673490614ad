"""The svela preset as it is read, and on a tiny model to its end."""

import tomllib
from collections import Counter

import pytest

import tiny
from unlearnscope import api
from unlearnscope.audit.classifiers import mlp
from unlearnscope.stages.study_facts import study_facts
from unlearnscope.study.study_file import preset_file, read_preset, read_studies, scaled


def test_the_preset_has_the_tasks_people_methods_and_four_settings():
    studies = read_studies(preset_file("svela"))
    assert len({(study.model.base, study.facts.generate.level) for study in studies}) == len(studies) == 4
    for study in studies:
        facts = study_facts(study).facts
        shares = {role: count / len(facts) for role, count in Counter(fact.role for fact in facts).items()}
        assert shares == pytest.approx({"retain": 0.63, "forget": 0.16, "unseen": 0.21}, abs=0.01)
        assert {fact.language for fact in facts} == {"it", "es", "fr", "de"}
        assert (study.grid, study.audit.views, len(study.unlearn)) == ("svela", ("question",), 5)


def test_a_scale_multiplies_the_people_under_a_name_of_its_own():
    patients = read_preset("regime-b")
    larger = scaled(patients, 2.5)
    assert (larger.name, larger.facts.patients.forget_share) == ("regime-b-scale-2.5", 0.5)
    assert (larger.facts.patients.taught, larger.facts.patients.unseen) == (100, 100)
    first = scaled(read_studies(preset_file("svela"))[0], 0.1)
    assert (first.grid, first.facts.generate.identities) == ("svela-scale-0.1", 12)
    assert first.name.startswith("svela-scale-0.1-pythia")
    for scale in (0, -1, float("nan"), float("inf")):
        with pytest.raises(api.UserError, match="Give a number above 0"):
            scaled(patients, scale)
    own = {"model": {"audited": "a/b"}, "facts": {"files": [{"path": "facts.csv"}]}}
    with pytest.raises(api.UserError, match="A scale multiplies built-in people"):
        api.run(own, scale=2)


@pytest.mark.slow
def test_the_preset_runs_to_the_papers_tables(tmp_path, monkeypatch):
    monkeypatch.setattr(mlp, "EPOCHS", 3)
    table = tomllib.loads(preset_file("svela").read_text())
    table["model"]["base"] = str(tiny.save(tmp_path / "small"))
    table["teach"] |= {"epochs": 1, "min_recall": 0}
    table["unlearn"] = [entry | {"epochs": 1} for entry in table["unlearn"][:2]]
    table["audit"] |= {"permutations": 39}
    result = api.run(table, scale=0.2)
    assert result["study"] == "svela-scale-0.2"

    ablations = api.table("svela-scale-0.2", "ablations")
    assert ablations.equals(api.table(result, "ablations"))
    counts = ablations.groupby(["level", "classifier"]).size()
    assert len(counts) == 4
    assert counts.nunique() == 1
    (file,) = api.export("svela-scale-0.2", "latex", tmp_path / "tables.tex")
    text = file.read_text()
    assert text.count("MALTO's MLP is given the question only") == 5
    assert text.count(r"\begin{figure}") == 2
    assert r"{small, entity level} & \multicolumn{3}{c}{small, instance level}" in text
