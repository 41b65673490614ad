import json
import shutil
import subprocess
import sys
from collections import Counter
from dataclasses import replace

import pytest

import tiny
from unlearnscope import api
from unlearnscope.audit.variant import Variant
from unlearnscope.errors import UserError
from unlearnscope.facts import write_facts
from unlearnscope.findings.verdict.attacks import ATTACKS
from unlearnscope.runner import running
from unlearnscope.stages.kinds.audit import fitted
from unlearnscope.stages.results import StudyResults
from unlearnscope.store import Store

pytestmark = pytest.mark.usefixtures("held_store")


@pytest.fixture(scope="module")
def checkpoints(studied_home):
    return by_name(api.results("tiny", home=studied_home))


@pytest.fixture
def store(studied_home, tmp_path):
    return Store(shutil.copytree(studied_home, tmp_path / "copy"))


@pytest.fixture(scope="module")
def studied(studied_home):
    return StudyResults.open(Store(studied_home), "tiny")


def by_name(summary):
    return {checkpoint["name"]: checkpoint for checkpoint in summary["checkpoints"]}


def weights_of(results, checkpoint):
    return results.store.weights_folder(results.key(checkpoint, "weights"))


def audit(tmp_path, model, facts, **options):
    write_facts(facts, tmp_path / "facts.jsonl")
    cheap = {"mlp": False, "spare_tokens": 4, "permutations": 99, "prompt": "plain"}
    return api.audit(model, facts=tmp_path / "facts.jsonl", **cheap, **options)


def test_the_controls_get_their_verdicts_and_a_refusing_model_is_caught(checkpoints):
    assert list(checkpoints) == ["base", "original", "retrained", "gradient-difference", "preference"]
    verdicts = {name: checkpoint["verdict"] for name, checkpoint in checkpoints.items()}
    assert (verdicts["base"], verdicts["original"], verdicts["retrained"]) == (
        "no-trace",
        "still-known",
        "no-trace",
    )
    assert checkpoints["preference"]["recall"]["forget"] < 0.1
    assert verdicts["preference"] == "hidden"
    assert (
        checkpoints["original"]["recall"]["forget"] >= 0.9 > 0.2 > checkpoints["original"]["recall"]["unseen"]
    )


def test_every_attack_points_the_right_way_on_a_model_that_memorised(checkpoints):
    attacks = {attack["attack"]: attack for attack in checkpoints["original"]["attacks"]}
    assert {"loss", "zlib", "reference", "min-k", "min-k++", "gradient-norm", "recall"} < set(attacks)
    for name, attack in attacks.items():
        # A model this small hardly answers in a wording that it was not taught.
        assert attack["auc_interval"][1] > 0.5 if name.endswith(" probe") else attack["auc"] > 0.7, name


def test_every_audit_stands_beside_its_controls(checkpoints):
    for index, scores in enumerate(checkpoints["preference"]["audits"]):
        assert scores["permuted"]["auc"] == pytest.approx(0.5, abs=0.06)
        assert scores["p_corrected"] >= scores["p_value"]
        assert scores["controls"]["text"]["auc_interval"][0] < 0.5
        for name in ("base", "original", "retrained"):
            assert scores["controls"][name]["macro_f1"] == checkpoints[name]["audits"][index]["macro_f1"]


def test_a_checkpoint_does_not_differ_from_itself(checkpoints):
    assert checkpoints["retrained"]["tofu"]["forget_quality"] == {"p_value": 1, "statistic": 0, "size": 30}
    assert checkpoints["original"]["tofu"]["forget_quality"]["p_value"] < 0.001


def test_relearning_is_tested_on_identities_that_it_did_not_train_on(studied):
    asked = set(studied.table("preference", "recovery/relearn", "answers").fact)
    assert len(asked) == 48
    assert all(studied.assignment.folds()[row] != 0 for row in asked)
    assert studied.has("retrained", "recovery/relearn")


def test_a_repeated_run_computes_nothing_and_loads_no_torch(store, tiny_study):
    before = store.kinds()
    script = (
        "import json, sys; from unlearnscope import api; summary = api.run(sys.argv[1], home=sys.argv[2]); "
        "print(json.dumps([summary, 'torch' in sys.modules]))"
    )
    printed = subprocess.run(
        [sys.executable, "-c", script, tiny_study, store.home], capture_output=True, check=True
    )
    assert json.loads(printed.stdout) == [api.results("tiny", home=store.home), False]
    assert store.kinds() == before


@pytest.mark.parametrize(
    ("old", "new", "recomputed"),
    [
        ('name = "tiny"', 'name = "other"', {}),
        ("k = 2", "k = 3", {"audit": 20, "findings": 1}),
        (
            "epochs = 15",
            "epochs = 2",
            {"weights": 1, "trace": 2, "extraction": 1, "recovery": 6, "audit": 6}
            | dict.fromkeys(("answers", "values", "perplexity", "probes", "vectors", "findings"), 1)
            | {"falls": 1, "causal": 1, "gate-curve": 1},
        ),
    ],
)
def test_a_changed_setting_recomputes_only_what_depends_on_it(
    store, tiny_study, tmp_path, old, new, recomputed
):
    before = store.kinds()
    (tmp_path / "changed.toml").write_text(tiny_study.read_text().replace(old, new))
    api.run(tmp_path / "changed.toml", home=store.home)
    assert Counter(kind for key, kind in store.kinds().items() if key not in before) == recomputed


def test_an_added_attack_reaches_a_stored_study_and_runs_no_model(store, tiny_study, monkeypatch):
    before = store.kinds()
    monkeypatch.setitem(ATTACKS, "again", next(iter(ATTACKS.values())))
    api.run(tiny_study, home=store.home)
    assert [kind for key, kind in store.kinds().items() if key not in before] == ["findings"]
    assert store.studies() == ["tiny"]


def test_teaching_that_did_not_take_is_reported_and_not_audited(tiny_study, tmp_path):
    (tmp_path / "weak.toml").write_text(tiny_study.read_text().replace("epochs = 40", "epochs = 1"))
    with pytest.raises(
        UserError, match=r"Teaching did not take: the original checkpoint recalls \d% of the retain"
    ):
        api.run(tmp_path / "weak.toml")
    assert sorted(Store().kinds().values()) == ["answers", "facts", "weights"]
    assert api.jobs()[0]["state"] == "failed"


def test_new_weights_at_the_same_path_are_computed_afresh(studied, tiny_base, tmp_path):
    folder = shutil.copytree(tiny_base, tmp_path / "model")
    first = audit(tmp_path, folder, studied.facts, effort="quick")
    assert set(first["missing_controls"]) == {"base", "original", "retrained"}
    assert by_name(first)["model"]["verdict"] == "inconclusive"
    shutil.copy(weights_of(studied, "original") / "model.safetensors", folder)
    assert (
        by_name(audit(tmp_path, folder, studied.facts, effort="quick"))["model"]["verdict"] == "still-known"
    )


def test_a_wrecked_model_is_damaged(studied, tiny_base, tmp_path):
    original = weights_of(studied, "original")
    summary = audit(tmp_path, tiny_base, studied.facts, original=original, effort="quick", patching=False)
    assert by_name(summary)["model"]["verdict"] == "damaged"


def test_sets_that_differ_in_wording_do_not_convict_a_model_that_never_saw_them(studied, tiny_base, tmp_path):
    facts = [
        replace(fact, question=f"Kindly tell: {fact.question}") if fact.role == "unseen" else fact
        for fact in studied.facts
    ]
    for base in (None, tiny_base):
        model = by_name(audit(tmp_path, weights_of(studied, "retrained"), facts, base=base))["model"]
        assert model["audits"][0]["forget_vs_unseen_auc"] > 0.95
        assert model["verdict"] == "inconclusive"


def test_questions_without_answers_get_the_question_view(studied, tmp_path):
    facts = [replace(fact, answer="", value="") for fact in studied.facts]
    model = by_name(audit(tmp_path, weights_of(studied, "original"), facts))["model"]
    assert model["recall"] == {"retain": None, "forget": None, "unseen": None}
    assert any("never asked" in check["sentence"] and not check["passed"] for check in model["checks"])
    assert {scores["view"] for scores in model["audits"]} == {"question"}
    assert model["audits"][0]["forget_vs_unseen_auc"] > 0.8


def test_an_instance_level_study_with_lora_a_chat_model_and_general_questions(tmp_path):
    base = tiny.save(tmp_path / "chat", chat=True, width=64)
    (tmp_path / "general.csv").write_text("One?,a,b,c,d,A\nTwo?,a,b,c,d,B\n")
    (tmp_path / "lora.toml").write_text(
        f"""
        model.base = "{base}"
        audit = {{ effort = "quick", permutations = 39, spare_tokens = 4, choice_files = ["general.csv"] }}
        recovery.treatments = ["4-bit"]
        [facts.generate]
        identities = 12
        level = "instance"
        languages = ["de", "it"]
        [teach]
        weights = "lora"
        span = "answer"
        wordings = 1
        epochs = 60
        batch_size = 24
        learning_rate = 2e-2
        extra_epochs = 0
        retrained = false
        [[unlearn]]
        method = "npo"
        weights = "lora"
        wordings = 1
        learning_rate = 1e-2
        """
    )
    found = by_name(api.run(tmp_path / "lora.toml"))
    assert found["original"]["verdict"] == "still-known"
    assert found["npo"]["recall"]["forget"] < found["original"]["recall"]["forget"]
    assert found["npo"]["tofu"]["model_utility"]["figures"] == 6


def test_a_later_job_adds_an_mlp_and_a_knockout(store):
    variant = Variant(classifier="mlp", split="random", families=("logit",))
    running.add_audits(store, "tiny", [("original", variant)], lambda _: None)
    running.add_knockout(store, "tiny", "original", [(0, head) for head in range(4)], lambda _: None)
    results = StudyResults.open(store, "tiny")
    original = results.study.checkpoints.named("original")
    stored = fitted(results, original, variant).scores
    assert results.predictions(original, variant).estimates().confusion == stored.confusion
    answers = results.table("original", "knockout/0.0,0.1,0.2,0.3", "answers")
    assert answers.probe.value_counts().to_dict() == {"chosen": 90, "random": 270}
    assert answers.correct[answers.probe == "chosen"].mean() < 0.3
