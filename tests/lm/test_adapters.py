"""A merged adapter gives the logits of the peft model that was saved, or is refused with the cause."""

import json
import shutil

import peft
import pytest
import torch
from peft import IA3Config, LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file
from transformers import AutoModelForCausalLM

import tiny
from saving import assert_same_logits, edit_json, loaded, logits, rewrite, tied_network
from unlearnscope.errors import UserError
from unlearnscope.lm.load.loading import load
from unlearnscope.lm.source import find_model
from unlearnscope.lm.trainable import TrainableModel
from unlearnscope.study.settings import ModelSettings, Teaching

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")  # peft's, while the adapters are made
WEIGHTS, CONFIG = "adapter_model.safetensors", "adapter_config.json"


def lora(*targets, **settings):
    return LoraConfig(target_modules=list(targets or ["q_proj", "down_proj"]), **settings)


def train(weights):
    torch.manual_seed(3)
    for weight in weights:
        weight.data.add_(0.1 * torch.randn_like(weight))


def adapt(root, config=None, network=None, rows=None, **saving):
    """Saves a base, and a trained adapter for it. Returns the peft model and the adapter's folder."""
    (network or tiny.network()).save_pretrained(root / "base")
    tiny.tokenizer().save_pretrained(root / "base")
    base = AutoModelForCausalLM.from_pretrained(root / "base", attn_implementation="eager")
    if rows:
        base.resize_token_embeddings(rows, mean_resizing=False)
    adapted = get_peft_model(base, config or lora())
    train(weight for weight in adapted.parameters() if weight.requires_grad)
    adapted.save_pretrained(root / "adapter", **saving)
    return adapted, root / "adapter"


KINDS = {
    "LoRA": lora,
    "DoRA": lambda: lora(use_dora=True),
    "rsLoRA": lambda: lora(use_rslora=True, rank_pattern={"q_proj": 2}, alpha_pattern={"down_proj": 3}),
    "PiSSA": lambda: lora(init_lora_weights="pissa"),
    "IA3": lambda: IA3Config(target_modules=["k_proj", "down_proj"], feedforward_modules=["down_proj"]),
    "LoHa": lambda: peft.LoHaConfig(target_modules=["q_proj"]),
    "VeRA": lambda: peft.VeraConfig(target_modules=["q_proj"], r=4),
    "AdaLoRA": lambda: peft.AdaLoraConfig(target_modules=["q_proj"], total_step=9),
    "a saved norm": lambda: lora(modules_to_save=["norm"]),
}
ENDS = {
    "blocks": lora,
    "head": lambda: lora("lm_head"),
    "embeddings": lambda: lora("embed_tokens"),
    "both": lambda: lora("embed_tokens", "lm_head"),
    "both, kept tied": lambda: lora("embed_tokens", "q_proj", ensure_weight_tying=True),
    "saved head": lambda: lora(modules_to_save=["lm_head"]),
    "saved embeddings": lambda: lora(modules_to_save=["embed_tokens"]),
    "both saved": lambda: lora(modules_to_save=["embed_tokens", "lm_head"]),
    "saved, kept tied": lambda: lora(modules_to_save=["embed_tokens"], ensure_weight_tying=True),
    "some tokens": lambda: lora(trainable_token_indices=[7, 300]),
}


@pytest.mark.parametrize("config", KINDS.values(), ids=KINDS)
def test_each_kind_of_adapter_is_merged(tmp_path, config):
    adapted, folder = adapt(tmp_path, config())
    model = loaded(folder)
    assert_same_logits(model.network, adapted)
    assert not torch.allclose(logits(adapted), logits(tiny.network()), atol=1e-3)
    assert model.notes == ()


@pytest.mark.parametrize(("tied", "rows"), [(True, None), (True, 903), (False, 903)])
@pytest.mark.parametrize("end", ENDS)
def test_an_adapter_may_change_the_head_and_the_embeddings_and_add_tokens(tmp_path, end, tied, rows):
    adapted, folder = adapt(tmp_path, ENDS[end](), tied_network() if tied else None, rows)
    if not tied and end in ("head", "embeddings", "both, kept tied"):  # peft saves the targeted one alone
        with pytest.raises(UserError, match=r"lacks their rows.*modules_to_save"):
            loaded(folder)
        return
    network = loaded(folder).network
    assert_same_logits(network, adapted)
    assert network.config.tie_word_embeddings == (network.lm_head.weight is network.model.embed_tokens.weight)


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_an_adapter_is_merged_in_float32_and_then_rounded(tmp_path, family):
    adapted, folder = adapt(tmp_path, LoraConfig(target_modules="all-linear"), tiny.network(family), 903)
    exact, rounded = loaded(folder).network, loaded(folder, precision="bfloat16").network
    assert_same_logits(exact, adapted)
    for (name, ours), theirs in zip(rounded.named_parameters(), exact.parameters(), strict=True):
        assert torch.equal(ours, theirs.bfloat16()), name
    for (name, ours), theirs in zip(rounded.named_buffers(), exact.buffers(), strict=True):
        assert "inv_freq" not in name or torch.equal(ours, theirs)


def test_added_tokens_without_their_tokenizer_get_a_note(tmp_path):
    _, folder = adapt(tmp_path, rows=901)
    assert "adds tokens but holds no tokenizer" in loaded(folder).notes[0]
    (tokenizer := tiny.tokenizer()).add_tokens(["Quillon"])
    tokenizer.save_pretrained(folder)
    model = loaded(folder)
    assert (model.notes, model.prompter.tokenizer.convert_tokens_to_ids("Quillon")) == ((), 900)


def test_an_adapter_may_drop_the_spare_rows_of_the_embeddings(tmp_path):
    (padded := tiny.network()).resize_token_embeddings(928, mean_resizing=False)
    adapted, folder = adapt(tmp_path, network=padded, rows=900)
    assert_same_logits(loaded(folder).network, adapted)


def renaming(rename):
    return lambda folder: rewrite(folder, lambda weights: {rename(key): one for key, one in weights.items()})


def keeping(keep):
    return lambda folder: rewrite(folder, lambda weights: {k: v for k, v in weights.items() if keep(k)})


def configured(**settings):
    return lambda folder: edit_json(folder / CONFIG, **settings)


def pickled(folder, factor=1):
    torch.save({k: factor * v for k, v in load_file(folder / WEIGHTS).items()}, folder / "adapter_model.bin")


def beside(*names):
    return lambda folder: [shutil.copy(folder.parent / "base" / name, folder) for name in names]


SPELLINGS = {
    "compiled": renaming(lambda key: f"_orig_mod.{key}"),
    "nested": renaming(lambda key: f"module._orig_mod.base_model.model.{key}"),
    "compiled inside": renaming(lambda key: key.replace("base_model.model.", "base_model.model._orig_mod.")),
    "wrapped blocks": renaming(lambda key: key.replace(".mlp", "._checkpoint_wrapped_module.mlp")),
    "no prefix": renaming(lambda key: key.removeprefix("base_model.model.")),
    "any prefix": renaming(lambda key: f"policy.{key}"),
    "a pickle": lambda folder: (pickled(folder), (folder / WEIGHTS).unlink()),
    "both formats": pickled,
    "beside a config": beside("config.json"),
    "a relative base": configured(base_model_name_or_path="../base", revision="main"),
}


@pytest.mark.parametrize("spell", SPELLINGS.values(), ids=SPELLINGS)
def test_an_adapter_loads_however_it_was_saved(tmp_path, spell):
    adapted, folder = adapt(tmp_path, lora(modules_to_save=["lm_head"]))
    spell(folder)
    assert_same_logits(loaded(folder).network, adapted)


@pytest.mark.parametrize("name", ["default", "unlearn"])
@pytest.mark.parametrize("whole", [False, True])
def test_a_state_dict_that_keeps_the_adapters_name_loads(tmp_path, name, whole):
    adapted, folder = adapt(tmp_path, lora(use_dora=True, modules_to_save=["lm_head"]))
    weights = {key: value for key, value in adapted.state_dict().items() if whole or "default" in key}
    save_file({key.replace("default", name): value for key, value in weights.items()}, folder / WEIGHTS)
    assert_same_logits(loaded(folder).network, adapted)


CACHED = "/home/ada/.cache/huggingface/hub/models--owner--model/snapshots/0a1b"
REFUSED = {
    "empty": (keeping(lambda _: False), "holds no weights"),
    "some layers": (keeping(lambda key: "layers.1" not in key), "lacks 4 weights.*layers.1"),
    "one factor": (keeping(lambda key: "lora_B" not in key), "lacks 4 weights.*lora_B"),
    "no saved module": (configured(modules_to_save=["lm_head"]), "lacks the weight lm_head.weight"),
    "more targets": (configured(target_modules=["q_proj", "down_proj", "v_proj"]), "lacks 4 weights.*v_proj"),
    "fewer targets": (configured(target_modules=["q_proj"]), "holds 4 weights.*down_proj.*no place"),
    "another rank": (configured(r=4), r"shape \[8, 32\], where \[4, 32\]"),
    "a wider base": (lambda folder: tiny.save(folder.parent / "base", width=64), "does not fit its base"),
    "another family": (lambda folder: tiny.save(folder.parent / "base", "gpt2"), "modules that its base"),
    "placeholders": (lambda f: rewrite(f, lambda w: {key: torch.empty(0) for key in w}), "ZeRO-3"),
    "diverged": (lambda f: rewrite(f, lambda w: {k: v * torch.nan for k, v in w.items()}), "diverged"),
    "a stale format": (lambda folder: pickled(folder, 2), "adapter_model.safetensors, and adapter_model.bin"),
    "no file": (lambda folder: (folder / WEIGHTS).unlink(), "holds no weights"),
    "no config": (lambda folder: (folder / CONFIG).unlink(), "no adapter_config.json"),
    "beside full weights": (beside("config.json", "model.safetensors"), "both full weights.*already merged"),
    "a classifier": (configured(task_type="SEQ_CLS"), "task SEQ_CLS"),
    "an unknown kind": (configured(peft_type="NOVEL"), "peft_type is NOVEL"),
    "switched on by tokens": (configured(alora_invocation_tokens=[7], task_type="CAUSAL_LM"), "be merged"),
    "a base elsewhere": (
        configured(base_model_name_or_path="/home/ada/runs/sft"),
        "no model folder /home/ada/runs/sft on this machine.*set base_model_name_or_path in .*adapter_config",
    ),
    "a base in another cache": (configured(base_model_name_or_path=CACHED), "here owner/model@0a1b"),
    "its own base": (configured(base_model_name_or_path="."), "leads back to itself"),
}


@pytest.mark.parametrize(("spoil", "message"), REFUSED.values(), ids=REFUSED)
def test_a_faulty_adapter_is_refused_with_its_cause(tmp_path, spoil, message):
    spoil(folder := adapt(tmp_path)[1])
    with pytest.raises(UserError, match=message):
        loaded(folder)


@pytest.mark.parametrize("kind", [peft.PromptTuningConfig, peft.PrefixTuningConfig, peft.PromptEncoderConfig])
def test_an_adapter_of_virtual_tokens_is_refused(tmp_path, kind):
    _, folder = adapt(tmp_path, kind(task_type="CAUSAL_LM", num_virtual_tokens=2))
    with pytest.raises(UserError, match="Only adapters that change weights"):
        loaded(folder)


@pytest.mark.parametrize("config", [lora, ENDS["head"], ENDS["saved embeddings"], ENDS["saved head"]])
def test_added_tokens_without_their_rows_are_refused(tmp_path, config):
    _, folder = adapt(tmp_path, config(), rows=901, save_embedding_layers=False)
    (tokenizer := tiny.tokenizer()).add_tokens(["Quillon"])
    tokenizer.save_pretrained(folder)
    with pytest.raises(UserError, match="save_embedding_layers=True"):
        loaded(folder)


def test_an_adapter_that_changes_nothing_says_so(tmp_path):
    _, folder = adapt(tmp_path, lora(trainable_token_indices=[300]))
    rewrite(folder, lambda weights: {k: v * ("lora_B" not in k) for k, v in weights.items()})
    assert loaded(folder).notes == ()  # one token's embedding is a change
    keeping(lambda key: "lora" in key)(folder)
    configured(trainable_token_indices=None)(folder)
    assert "changes nothing" in loaded(folder).notes[0]


def test_a_setting_that_peft_ignores_is_named(tmp_path):
    configured(use_novelty=True, unused=None)(folder := adapt(tmp_path)[1])
    assert "ignores them: use_novelty." in loaded(folder).notes[0]


def test_an_adapter_saved_into_its_bases_folder_is_merged_once(tmp_path):
    adapted, folder = adapt(tmp_path)
    shutil.copytree(folder, tmp_path / "base", dirs_exist_ok=True)
    assert_same_logits(loaded(tmp_path / "base").network, adapted)
    assert "It is merged" in find_model(str(tmp_path / "base")).notes[0]


@pytest.mark.parametrize("name", ["chat_template.jinja", "tokenizer_config.json"])
def test_a_chat_template_in_the_adapters_folder_alone_overrides_the_bases(tmp_path, name):
    _, folder = adapt(tmp_path)
    (tmp_path / "base/chat_template.jinja").write_text("the base's")
    settings = {"chat_template": tiny.CHAT_TEMPLATE, "eos_token": {"content": "</turn>"}}
    (folder / name).write_text(json.dumps(settings) if name.endswith("json") else tiny.CHAT_TEMPLATE)
    tokenizer = loaded(folder).prompter.tokenizer
    assert tokenizer.chat_template == tiny.CHAT_TEMPLATE
    assert tokenizer.eos_token == ("</turn>" if name.endswith("json") else "</s>")


def untied_parent(root):
    return adapt(root, lora("lm_head"), tied_network(), 903)[1]


def tied_parent(root):
    return adapt(root, lora(), tied_network(), 903)[1]


def wrongly_tied_parent(root):
    edit_json(tiny.save(root / "parent") / "config.json", tie_word_embeddings=True)
    edit_json(root / "parent/generation_config.json", do_sample=False, temperature=0.6, eos_token_id=[1, 3])
    return root / "parent"


def prefixed_parent_without_tokenizer(root):
    (network := tiny.network("gpt_neox")).config.save_pretrained(root / "parent")
    torch.save({f"module.{k}": v for k, v in network.state_dict().items()}, root / "parent/pytorch_model.bin")
    return root / "parent"


@pytest.mark.parametrize("weights", ["lora", "full"])
@pytest.mark.parametrize(
    "parent", [untied_parent, tied_parent, wrongly_tied_parent, prefixed_parent_without_tokenizer]
)
def test_what_is_trained_from_any_parent_loads_back(tmp_path, parent, weights):
    lenders = [str(tiny.save(tmp_path / "lender"))]
    source, settings = find_model(str(parent(tmp_path)), lenders), ModelSettings(device="cpu")
    trainable = TrainableModel(model := load(source, settings), Teaching(weights=weights), seed=0)
    train(trainable.parameters)
    trainable.save(tmp_path / "child", (source.folder, *source.adapters)[-1])
    for found in (source.followed_by(tmp_path / "child"), find_model(str(tmp_path / "child"), lenders)):
        child = load(found, settings).network
        assert_same_logits(child, model.network)
        assert child.generation_config.eos_token_id == model.network.generation_config.eos_token_id
    if weights == "full":
        assert_same_logits(AutoModelForCausalLM.from_pretrained(tmp_path / "child"), model.network)


def test_an_adapter_that_began_from_a_random_decomposition_is_refused(tmp_path):
    _, folder = adapt(tmp_path, lora(init_lora_weights="pissa_niter_4"))
    with pytest.raises(UserError, match="the weights that it was trained against were not stored"):
        loaded(folder)
