"""Whole audits of models that are not built as Llama is, and every page and export of them."""

import duckdb
import pytest
from transformers import LlamaForCausalLM
from transformers.modeling_outputs import CausalLMOutputWithPast

import families
import tiny
from opening import opened
from unlearnscope import api
from unlearnscope.stages.finished import finished
from unlearnscope.stages.results import StudyResults
from unlearnscope.store import Store
from unlearnscope.views.tidy import TABLES

pytestmark = pytest.mark.usefixtures("held_store")

STUDY = """
name = "other"
seed = 1
[model]
base = "{base}"
[facts.generate]
identities = 30
facts_per_identity = 1
[teach]
weights = "full"
wordings = 1
epochs = 60
extra_epochs = 0
batch_size = 20
learning_rate = 1e-2
replay = 0
target_recall = 0
[[unlearn]]
method = "gradient-difference"
wordings = 1
epochs = 2
learning_rate = 2e-3
early_stopping = false
[audit]
k = 2
permutations = 99
mlp = false
spare_tokens = 4
views = ["question+answer"]
"""
METHOD = "gradient-difference"
PAGES = [
    *((page, {}) for page in ("verdict", "scores", "people", "compare", "present", "lab")),
    *(("heads", {"map": kind}) for kind in ("differing", "roles", "contrast", "change", "stability")),
    ("heads", {"panel": "knockout"}),
    *(("where", {"show": show}) for show in ("gates", "layers", "heads", "restore")),
    *(("ablations", {"panel": panel}) for panel in ("controls", "families", "k", "layers", "features")),
]


def audited(tmp_path, base):
    (path := tmp_path / "study.toml").write_text(STUDY.format(base=base))
    summary = api.run(path)
    with duckdb.connect(Store().database.path, read_only=True):  # which makes each further connection cheap
        for page, parameters in PAGES:
            opened(page, "other", **parameters)
        for kind in ("html", "slides", "bundle"):
            assert api.export("other", kind, tmp_path / f"export.{kind}")
        for table in TABLES:
            api.table("other", table)
    checkpoints = {one["name"]: one for one in summary["checkpoints"]}
    assert checkpoints["original"]["verdict"] == "still-known"
    return summary["notes"], checkpoints


def read_check(checkpoint):
    return next(check for check in checkpoint["checks"] if check["name"] == "every layer was read")


def test_a_hybrid_is_read_in_the_layers_that_have_heads(tmp_path):
    notes, checkpoints = audited(
        tmp_path, families.save(tmp_path / "base", "lfm2", spread=0.02, hidden_size=64)
    )
    assert any("Attention heads were found in 1 of its 2 layers (1," in note for note in notes)
    assert read_check(checkpoints["retrained"])["passed"]
    assert "the attention heads of 1 of its 2 layers" in checkpoints["retrained"]["evidence"]["tried"]
    assert set(api.table("other", "heads").layer) == {1}
    parts = {(part["layer"], part["head"]) for part in checkpoints[METHOD]["causal"]["confirmed"]}
    assert parts == {(0, None), (1, None), *((1, head) for head in range(4))}
    assert finished(StudyResults.open(Store(), "other")).heads(METHOD) == [(1, head) for head in range(4)]


def test_a_model_with_no_attention_is_read_by_its_states(tmp_path):
    notes, checkpoints = audited(
        tmp_path, families.save(tmp_path / "base", "mamba", hidden_size=64, state_size=2)
    )
    assert any("Attention heads were found in none" in note for note in notes)
    retrained = checkpoints["retrained"]
    assert (
        read_check(retrained)["passed"] and checkpoints[METHOD]["depth"] and not checkpoints[METHOD]["causal"]
    )
    assert "the attention heads of none of its 2 layers" in retrained["evidence"]["tried"]
    attacks = {attack["attack"] for attack in retrained["attacks"]}
    assert "loss after gates" in attacks and "gradient-norm" not in attacks


def test_a_model_whose_layers_cannot_be_read_is_convicted_but_never_cleared(tmp_path, monkeypatch):
    def looped(self, input_ids, attention_mask=None, **_):
        """Each layer runs twice, and no decoder gives the states."""
        states = self.model.embed_tokens(input_ids)
        for _ in range(2):
            states = self.model(inputs_embeds=states, use_cache=False).last_hidden_state
        return CausalLMOutputWithPast(logits=self.lm_head(states))

    monkeypatch.setattr(LlamaForCausalLM, "forward", looped)
    notes, checkpoints = audited(tmp_path, tiny.save(tmp_path / "base", width=64, spread=0.02, layers=1))
    assert any("only its outputs are audited" in note for note in notes)
    retrained = checkpoints["retrained"]
    assert retrained["verdict"] == "inconclusive" and not read_check(retrained)["passed"]
    assert retrained["internals_over_outputs"] is None
