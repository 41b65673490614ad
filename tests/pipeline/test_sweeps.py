"""What researchers bring: a Trainer's checkpoints, no unseen facts, and models and tables in memory."""

import copy
import shutil
from dataclasses import asdict

import pandas as pd
import pytest
import torch
from peft import LoraConfig, get_peft_model
from transformers import AutoModelForCausalLM, AutoTokenizer

import tiny
from opening import opened
from plain_training import PLAIN, trained
from unlearnscope import api
from unlearnscope.api.notebook import Results
from unlearnscope.cli.printing import print_results
from unlearnscope.errors import UserError
from unlearnscope.export.report import report_html
from unlearnscope.stages.finished import finished
from unlearnscope.stages.kinds import first_look
from unlearnscope.stages.results import StudyResults
from unlearnscope.store import Store
from unlearnscope.store.migration import OUTDATED
from unlearnscope.views.slides.ready import ready_slides
from unlearnscope.views.tidy import TABLES

pytestmark = pytest.mark.usefixtures("held_store")

FACTS = tiny.worded_facts(70, 2, seed=4, shares=(1, 1.5, 4.5))
FORGOTTEN = list(dict.fromkeys(fact.identity for fact in FACTS if fact.role == "forget"))
LEFT_IN = FORGOTTEN[:7]
TABLE = pd.DataFrame(map(asdict, FACTS))[
    ["identity", "role", "name", "attribute", "value", "question", "answer"]
]
QUICK = {"mlp": False, "folds": 3, "prompt": "plain", "spare_tokens": 4, "random_roles": True}


@pytest.fixture(scope="module")
def models(tmp_path_factory):
    folder = tmp_path_factory.mktemp("models")
    trained(folder / "original", PLAIN, FACTS)
    trained(folder / "retrained", PLAIN, FACTS, ("retain",))
    kept = [fact for fact in FACTS if fact.role == "retain" or fact.identity in LEFT_IN]
    trained(folder / "run" / "checkpoint-90", PLAIN, kept)
    shutil.copytree(folder / "retrained", folder / "run" / "checkpoint-100")
    broken = shutil.copytree(folder / "original", folder / "run" / "checkpoint-5") / "model.safetensors"
    broken.write_bytes(broken.read_bytes()[:5000])
    return folder


@pytest.fixture(scope="module")
def home(models):
    return models / "home"


@pytest.fixture(scope="module")
def audit(models, home):
    def run(model, facts=TABLE, **options):
        controls = {part: models / part for part in ("original", "retrained")}
        return api.audit(model, facts=facts, home=home, **{**QUICK, **controls, **options})

    return run


@pytest.fixture(scope="module")
def sweep(audit, models):
    return audit(models / "run")


def by_name(summary):
    return {one["name"]: one for one in summary["checkpoints"]}


def test_a_trainers_folder_is_a_sweep_that_outlives_a_broken_checkpoint(sweep):
    verdicts = {name: one["verdict"] for name, one in by_name(sweep).items()}
    assert list(verdicts) == ["original", "retrained", "checkpoint-90", "checkpoint-100"]
    assert verdicts["checkpoint-90"] in ("still-known", "hidden")
    assert verdicts["checkpoint-100"] == "no-trace"
    assert list(sweep["failed"]) == ["checkpoint-5"]
    assert any("checkpoint-5 was left out" in note for note in sweep["notes"])
    assert [(one["step"], one["frontier"]) for one in sweep["sweep"]["points"]] == [(90, False), (100, True)]


def test_the_sweeps_page_names_the_broken_checkpoint_and_the_correction(sweep, home, monkeypatch):
    monkeypatch.setenv("UNLEARNSCOPE_HOME", str(home))
    page = opened("sweep", sweep["study"])
    assert page.dataframe[0].value.Step.tolist() == [90, 100]
    assert "5 was left out" in page.warning[0].value
    assert any("2 checkpoints were tried" in one.proto.body for one in page.get("html"))


def test_a_sweep_is_corrected_for_its_size(sweep):
    control, swept = (by_name(sweep)[name] for name in ("retrained", "checkpoint-100"))  # the same weights
    assert sweep["sweep"]["corrected_for"] == 2
    assert swept["detectable_auc"] > control["detectable_auc"]
    pairs = [
        (own["p_corrected"], alone["p_corrected"])
        for own, alone in zip(swept["attacks"], control["attacks"], strict=True)
    ]
    assert all(own >= alone for own, alone in pairs)
    assert any(own > alone for own, alone in pairs)


def test_it_says_who_where_and_what_next(sweep, capsys):
    found = by_name(sweep)
    leaky = found["checkpoint-90"]
    assert {one["identity"] for one in leaky["people"][:7]} == set(LEFT_IN)
    assert {one["identity"] for one in leaky["people"] if one["exposed"]} >= set(LEFT_IN)
    assert not any(one["exposed"] for one in found["checkpoint-100"]["people"])
    assert [found[name]["depth"]["score"] for name in ("original", "checkpoint-100")] == pytest.approx([0, 1])
    curve = found["checkpoint-100"]["causal"]["curve"]["chosen"]
    assert curve[0]["log_probability"] < curve[-1]["log_probability"]
    assert leaky["advice"][0].startswith("Prefer checkpoint-100 (no-trace)")
    print_results(sweep, as_json=False)
    printed = capsys.readouterr().out
    assert all(
        part in printed for part in ("Who: ", "Where: depth", "Next: Prefer", "2 checkpoints were tried")
    )


def test_tables_hold_the_summarys_numbers(sweep, home):
    tables = {name: api.table(sweep, name, home=home) for name in TABLES}
    assert [name for name, table in tables.items() if table.empty] == ["predictions", "probes"]
    row, own = (
        tables["checkpoints"].set_index("checkpoint").loc["checkpoint-90"],
        by_name(sweep)["checkpoint-90"],
    )
    assert (row.forget_recall, row.depth, row.step) == (own["recall"]["forget"], own["depth"]["score"], 90)
    facts = tables["facts"].query("checkpoint == 'checkpoint-90' and role == 'forget'")
    assert (facts.recalled.mean(), facts.depth.mean()) == pytest.approx((row.forget_recall, row.depth))
    assert tables["attacks"].auc.tolist() == [
        one["auc"] for own in sweep["checkpoints"] for one in own["attacks"]
    ]
    earlier = {**sweep, "checkpoints": [{**one, "perplexity": 1.0} for one in sweep["checkpoints"]]}
    with pytest.raises(UserError, match="A later run has replaced"):
        api.table(earlier, "people", home=home)
    with pytest.raises(UserError, match="Did you mean people"):
        api.table(sweep, "peple", home=home)


def test_a_model_in_memory_is_left_unchanged_and_only_it_is_computed(sweep, audit, models, home):
    folder = models / "run" / "checkpoint-90"
    model = get_peft_model(AutoModelForCausalLM.from_pretrained(folder), LoraConfig(r=2)).train()
    model.generation_config.temperature = 0.6  # with no sampling, which transformers refuses to save
    weights, config, before = copy.deepcopy(model.state_dict()), model.config.to_dict(), Store(home).kinds()
    both = {"<b>old": folder, "new": model}
    summary = audit(both, tokenizer=AutoTokenizer.from_pretrained(folder), name="memory")

    torch.testing.assert_close(model.state_dict(), weights, rtol=0, atol=0)
    assert model.training and model.config.to_dict() == config
    assert model.generation_config.temperature == 0.6
    assert by_name(summary)["new"]["perplexity"] == by_name(sweep)["checkpoint-90"]["perplexity"]
    stages = Store(home).study("memory").stages
    assert {owner for (owner, _), key in stages.items() if key not in before} <= {"new", ""}
    assert "&lt;b&gt;old" in Results(summary)._repr_html_()
    with pytest.raises(UserError, match="needs its tokenizer"):
        audit(model)


def test_with_no_unseen_facts_a_model_can_be_convicted_but_not_cleared(audit, models, home, monkeypatch):
    seen = TABLE[TABLE.role != "unseen"]
    summary = audit([models / "original" / ".." / "run" / "checkpoint-100"], seen, name="no-unseen")
    found = by_name(summary)
    assert (found["original"]["verdict"], found["model"]["verdict"]) == ("still-known", "inconclusive")
    assert "no unseen facts" in found["model"]["sentence"]
    assert "--invent-unseen" in found["model"]["advice"][0]
    assert found["model"]["depth"]["score"] == pytest.approx(1)
    gains = [found[name]["against_reference"][0] for name in ("original", "model")]
    assert gains[0]["gain"] == pytest.approx(
        found["original"]["recall"]["forget"] - found["model"]["recall"]["forget"]
    )
    assert (gains[0]["p_corrected"] < 0.05, gains[1]["gain"]) == (True, 0)
    assert api.table(summary, "attacks", home=home).empty

    monkeypatch.setenv("UNLEARNSCOPE_HOME", str(home))
    for page in ("verdict", "people", "scores"):
        assert "This needs unseen facts" in opened(page, "no-unseen").info[0].value
    assert opened("where", "no-unseen", show="restore").select_slider
    results = StudyResults.open(Store(home), "no-unseen")
    assert "This needs unseen facts" in report_html(results)
    assert "Who is exposed could not be measured in this study" in [
        slide.headline for slide in ready_slides(finished(results))
    ]


def test_invented_strangers_share_their_originals_fold_and_show_a_leak(audit, models, home):
    seen = TABLE[TABLE.role != "unseen"]
    summary = audit(
        models / "original", seen, original=None, retrained=None, invent_unseen=True, name="invented"
    )
    assert by_name(summary)["model"]["verdict"] == "still-known"
    results = StudyResults.open(Store(home), "invented")
    folds = dict(zip((fact.identity for fact in results.facts), results.assignment.folds(), strict=True))
    pairs = summary["strangers"]["made_from"]
    assert len(pairs) == len(FORGOTTEN)
    assert all(folds[stranger] == folds[person] for stranger, person in pairs.items())
    assert any(
        "with the original model" in slide.picture[0].text
        for slide in ready_slides(finished(results))
        if "How deep" in slide.headline
    )


def test_provisional_figures_come_before_the_controls_are_measured(models, monkeypatch):
    monkeypatch.setattr(first_look, "FROM_FACTS", len(FACTS))
    seen = []
    options = {**QUICK, "retrained": models / "retrained", "effort": "quick"}
    summary = api.audit(models / "original", facts=TABLE, progress=seen.append, **options)
    first = next(one for one in seen if one.provisional)
    assert first.label == "Questioning model"
    assert "100% of 16 forget facts" in first.provisional[0]
    assert first.provisional[1].endswith("loss 1.00.")
    later = next(one for one in seen if one.label == "Questioning retrained").provisional
    model = by_name(summary)["model"]
    assert f"{model['recall']['unseen']:.0%} of 90 unseen facts" in later[2]
    assert all(f"{one['attack']} {one['auc']:.2f}" in later[3] for one in model["attacks"][2:6])


def test_bad_sweeps_are_refused_before_any_work(audit, models, tmp_path):
    wide = tiny.save(tmp_path / "wide", layers=3)
    for given, message in [
        ([models / "original", wide], "two checkpoints would be called original"),
        ([wide, wide], "given twice"),
        ([models / "run" / "checkpoint-90", wide], "layers 2.*layers 3.*differ in shape"),
        (str(models / "none-*"), "No folder matches"),
        ([wide, tmp_path / "typo"], "no model folder"),
    ]:
        with pytest.raises(UserError, match=message):
            api.audit(given, facts=TABLE, **QUICK)
    assert not Store().kinds()


def test_a_study_of_an_older_version_is_marked_until_it_is_recomputed(sweep, home):
    store = Store(home)
    record = store.study(sweep["study"])
    record.provenance.stage_versions["trace"] -= 1
    store.save_study(record)
    old = api.results(sweep["study"], home=home)
    assert (old["outdated"], old["notes"][-1]) == (["trace"], OUTDATED)
    assert api.recompute(sweep["study"], home=home) == sweep


def test_lists_make_grids_and_means_and_the_weights_load_plainly(tiny_base, tmp_path):
    grid = {
        "method": "gradient-ascent",
        "weights": "lora",
        "epochs": 1,
        "wordings": 1,
        "early_stopping": False,
    }
    summary = api.run(
        {
            "name": "grid",
            "seed": [0, 1],
            "model": {"original": str(tiny_base), "prompt": "plain"},
            "facts": {"generate": {"identities": 6, "facts_per_identity": 1}},
            "unlearn": [{**grid, "learning_rate": [0.01, 0.1]}],
            "audit": {
                "views": ["question"],
                "folds": 2,
                "permutations": 39,
                "effort": "quick",
                "spare_tokens": 1,
                "patching": False,
            },
        }
    )
    names = ["original", "gradient-ascent learning_rate=0.01", "gradient-ascent learning_rate=0.1"]
    assert {one["study"]: list(by_name(one)) for one in summary["studies"]} == {
        "grid-seed-0": names,
        "grid-seed-1": names,
    }
    first, second = (by_name(one)[names[2]]["perplexity"] for one in summary["studies"])
    mean = api.table("grid", "seeds").set_index(["checkpoint", "measure"]).loc[names[2], "perplexity"]
    reach = 12.7062 * abs(first - second) / 2  # Student's t with one degree of freedom
    assert (mean["mean"], mean.high - mean["mean"]) == pytest.approx(((first + second) / 2, reach), rel=1e-4)

    record = Store().study("grid-seed-1")
    record.settings["audit"]["k"] = 1  # as if this seed alone had been run again, with other settings
    Store().save_study(record)
    assert set(api.table("grid", "seeds").seeds) == {1}

    api.export("grid-seed-0", "weights", tmp_path / "out", checkpoint=names[2])
    adapter = Store().weights_folder(Store().study("grid-seed-0").stages[names[2], "weights"])
    ids = AutoTokenizer.from_pretrained(tmp_path / "out")("Who is it?", return_tensors="pt").input_ids
    ours, theirs, before = (
        AutoModelForCausalLM.from_pretrained(one)(ids).logits
        for one in (tmp_path / "out", adapter, tiny_base)
    )
    torch.testing.assert_close(ours, theirs, atol=1e-4, rtol=1e-4)
    assert not torch.allclose(ours, before, atol=1e-3)
    with pytest.raises(UserError, match="in the way"):
        api.export("grid-seed-0", "weights", tmp_path / "out", checkpoint=names[2])
