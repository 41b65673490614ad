"""Full weights, saved as people's checkpoints really arrive, load exactly or are refused with the cause."""

import json
import shutil
import subprocess
import sys
from argparse import Namespace
from fnmatch import fnmatch
from unittest.mock import Mock

import huggingface_hub
import pytest
import torch
import transformers
from peft import LoraConfig, get_peft_model
from safetensors.torch import load_file, save_file

import tiny
from saving import assert_same_logits, edit_json, loaded, rewrite, tied_network
from unlearnscope.errors import UserError
from unlearnscope.lm.source import find_model

POINTER = "version https://git-lfs.github.com/spec/v1\noid sha256:00\nsize 9\n"
WHOLE, PICKLE, INDEX = "model.safetensors", "pytorch_model.bin", "model.safetensors.index.json"
NORM, HEAD = "model.norm.weight", "lm_head.weight"


@pytest.fixture
def folder(tmp_path):
    return tiny.save(tmp_path / "model")


def renaming(rename):
    return lambda folder: rewrite(folder, lambda weights: {rename(key): one for key, one in weights.items()})


def prefixed(prefix):
    return renaming(lambda key: prefix + key)


def adding(extra):
    return lambda folder: rewrite(folder, lambda weights: weights | extra)


def changing(change):
    return lambda folder: rewrite(folder, lambda w: {k: change(v) if "mlp" in k else v for k, v in w.items()})


def configured(**settings):
    return lambda folder: edit_json(folder / "config.json", **settings)


def writing(*names, text="x"):
    def write(folder):
        for name in names:
            (folder / name).parent.mkdir(exist_ok=True)
            (folder / name).write_text(text)

    return write


def removing(pattern):
    return lambda folder: [path.unlink() for path in list(folder.glob(pattern))]


def pickling(content):
    return lambda folder: torch.save(content(tiny.network().state_dict()), folder / PICKLE)


def shards(seed=0, size="150KB"):
    def add(folder):
        tiny.network(seed=seed).save_pretrained(folder.parent / size, max_shard_size=size)
        shutil.copytree(folder.parent / size, folder, dirs_exist_ok=True)

    return add


def pickled_shards(folder):
    index = json.loads((folder / INDEX).read_text())
    names = {old: f"pytorch_{old}".replace("safetensors", "bin") for old in index["weight_map"].values()}
    for old, new in names.items():
        torch.save(load_file(folder / old), folder / new)
    index["weight_map"] = {key: names[old] for key, old in index["weight_map"].items()}
    (folder / f"{PICKLE}.index.json").write_text(json.dumps(index))


def older(folder):
    save_file(tiny.network(seed=1).state_dict(), folder / WHOLE)


def unmerged(folder):
    save_file(get_peft_model(tiny.network(), LoraConfig()).state_dict(), folder / WHOLE)


gone, bare = removing(WHOLE), removing("*")
LOADS = {
    "compiled": ([prefixed("_orig_mod.")], "renamed"),
    "parallel and compiled": ([prefixed("module._orig_mod.")], "renamed"),
    "peft's prefix": ([prefixed("base_model.model.")], "renamed"),
    "a training module's prefix": ([prefixed("model.")], "renamed"),
    "any prefix": ([prefixed("module.policy.llm.")], "renamed"),
    "wrapped blocks": (
        [renaming(lambda key: key.replace(".mlp", "._fsdp_wrapped_module._checkpoint_wrapped_module.mlp"))],
        "renamed",
    ),
    "prefixed shards": ([gone, shards(), prefixed("_orig_mod.")], "renamed"),
    "a pickle": ([gone, pickling(dict)], None),
    "a prefixed pickle": ([gone, pickling(lambda w: {f"module.{k}": v for k, v in w.items()})], "renamed"),
    "a training loop's pickle": ([gone, pickling(lambda w: {"state_dict": w, "epoch": 3})], None),
    "pickled shards": ([gone, shards(), pickled_shards, removing("model*")], None),
    "both formats": ([pickling(dict)], None),
    "both formats in shards": ([gone, shards(), pickled_shards], None),
    "one format and the other's index": ([gone, shards(), pickled_shards, removing("*.bin")], None),
    "a rounded copy": ([changing(torch.Tensor.bfloat16), pickling(dict)], None),
    "shards and an equal whole": ([shards()], None),
    "shards without an index": ([gone, shards(), removing(INDEX)], None),
    "a stale index": ([shards(seed=1), removing("model-*")], "its shards are gone"),
    "a pointer beside the weights": ([writing(PICKLE, text=POINTER)], "git-LFS pointer"),
    "a trainer's files": (
        [writing("training_args.bin", "optimizer.bin", "optimizer.pt", "rng_state.pth")],
        None,
    ),
    "earlier checkpoints": ([lambda folder: tiny.save(folder / "checkpoint-5", seed=1)], None),
    "other weights": ([writing("unlearned.pt")], "not from unlearned.pt"),
    "a value head": ([adding({"v_head.summary.weight": torch.ones(1, 32)})], "value head"),
    "old buffers": ([adding({"model.layers.0.self_attn.rotary_emb.inv_freq": torch.ones(4)})], "old buffers"),
    "a head that the config ties": ([configured(tie_word_embeddings=True)], "That head is used"),
}
REFUSED = {
    "stale beside shards": ([older, shards()], r"differ.*model\.safetensors, and model-00001-of.*stale"),
    "stale beside a pickle": ([older, pickling(dict)], r"model\.safetensors, and pytorch_model\.bin"),
    "one stale weight": ([pickling(lambda w: w | {NORM: w[NORM] + 1e-6})], f"differ .in {NORM}"),
    "leftover shards": ([gone, shards(1, "60KB"), shards()], "two sets of weights"),
    "one leftover shard": ([shards(1), removing("model-00001-*"), removing(INDEX)], "two sets of weights"),
    "a missing shard": ([gone, shards(), removing("model-00002-*")], "missing: model-00002-of"),
    "no shards": ([gone, shards(), removing("model-*")], "missing: model-00001-of"),
    "a missing shard and index": ([gone, shards(), removing("model-00002-*"), removing(INDEX)], "Only . of"),
    "two models in one file": ([adding({f"module.{NORM}": torch.zeros(32)})], "two different weights"),
    "ZeRO-3 placeholders": ([changing(lambda _: torch.empty(0))], "ZeRO-3.*never gathered"),
    "flat shards": ([changing(lambda weight: weight.flatten()[:99].clone())], "FSDP's flat shards"),
    "pointers": ([writing(WHOLE, text=POINTER)], "git lfs pull"),
    "a tokenizer's pointer": ([writing("tokenizer.json", text=POINTER)], "git lfs pull"),
    "a broken config": ([writing("config.json", text="{")], "cannot be read as JSON"),
    "an unknown family": ([configured(model_type="novel")], "not accepted.*novel"),
    "fewer layers": ([configured(num_hidden_layers=1)], "have 2 layers, but its config.json says 1"),
    "more layers": ([configured(num_hidden_layers=3)], "have 2 layers, but its config.json says 3"),
    "another width": ([configured(intermediate_size=48)], r"shape \[32, 64\].*\[32, 48\]"),
    "another vocabulary": ([configured(vocab_size=800)], "set vocab_size to 900"),
    "a weight with no place": ([adding({"model.layers.0.mlp.up_proj.bias": torch.ones(64)})], "no place"),
    "a classifier": ([renaming(lambda key: key.replace(HEAD, "score.weight"))], "score.weight"),
    "an unmerged LoRA": ([unmerged], "unmerged LoRA.*merge_and_unload"),
    "a pickled object": ([gone, pickling(lambda w: w | {"args": Namespace()})], "Namespace.*could run code"),
    "a pickled list": ([gone, pickling(list)], "no state dict"),
    "a damaged pickle": ([gone, writing(PICKLE, text="half a file")], "cut short"),
    "only checkpoints": (
        [bare, lambda folder: [tiny.save(folder / f"checkpoint-{step}") for step in (90, 100)]],
        "checkpoint-90, checkpoint-100. Give one of them, such as .*checkpoint-100",
    ),
    "DeepSpeed": ([gone, writing("global_step9/zero_pp_rank_0_mp_rank_00_model_states.pt")], "zero_to_fp32"),
    "FSDP": ([bare, writing("pytorch_model_fsdp_0/__0_0.distcp")], "accelerate merge-weights"),
    "GGUF": ([bare, writing("model-q4.gguf")], "GGUF"),
    "bitsandbytes": ([configured(quantization_config={"load_in_4bit": True})], "quantised.*dequantise"),
    "GPTQ": ([configured(quantization_config={"quant_method": "gptq"})], "gptq.*dequantise"),
    "AWQ": ([configured(quantization_config={"quant_method": "awq"})], "awq.*dequantise"),
    "unstated GPTQ": ([adding({"model.layers.0.mlp.up_proj.qweight": torch.ones(2)})], "GPTQ"),
    "unstated integers": ([changing(lambda weight: weight.to(torch.int8))], "is quantised"),
}


@pytest.mark.parametrize(("steps", "note"), LOADS.values(), ids=LOADS)
def test_a_checkpoint_loads_exactly(folder, steps, note):
    for step in steps:
        step(folder)
    model = loaded(folder)
    assert_same_logits(model.network, tiny.network())
    notes = find_model(str(folder)).notes + model.notes
    assert note in " ".join(notes) if note else not notes
    assert str(folder) not in " ".join(model.notes)


@pytest.mark.parametrize(("steps", "message"), REFUSED.values(), ids=REFUSED)
def test_a_checkpoint_is_refused_with_its_cause(folder, steps, message):
    for step in steps:
        step(folder)
    with pytest.raises(UserError, match=message):
        loaded(folder)


@pytest.mark.parametrize("family", tiny.FAMILIES)
def test_every_family_loads_from_a_prefixed_pickle_beside_its_safetensors(tmp_path, family):
    network = tiny.network(family)
    weights = {f"module.{key}": value for key, value in network.state_dict().items()}
    torch.save(weights, tiny.save(tmp_path, family) / PICKLE)
    assert_same_logits(loaded(tmp_path).network, network)
    (tmp_path / WHOLE).unlink()
    assert_same_logits(loaded(tmp_path).network, network)


def test_weights_that_share_memory_in_a_pickle_are_apart_if_the_config_says_so(folder):
    gone(folder)
    torch.save(tied_network().state_dict(), folder / PICKLE)
    network = loaded(folder).network
    assert network.lm_head.weight.data_ptr() != network.model.embed_tokens.weight.data_ptr()


def test_a_tied_pair_loads_from_the_head_alone(folder):
    (network := tied_network()).save_pretrained(folder)
    renaming(lambda key: key.replace("model.embed_tokens", "lm_head"))(folder)
    assert_same_logits(loaded(folder).network, network)


def test_rotary_settings_as_transformers_5_saves_them_are_used_or_refused(folder):
    configured(rope_parameters={"rope_type": "default", "rope_theta": 16.0})(folder)
    if transformers.__version__.startswith("4."):
        with pytest.raises(UserError, match=r"saved by transformers 5.*upgrade"):
            loaded(folder)
    else:
        assert loaded(folder).network.model.rotary_emb.inv_freq.tolist() == [1, 1 / 2, 1 / 4, 1 / 8]


def test_a_tokenizer_is_borrowed_from_the_first_model_that_has_one(folder, tmp_path):
    removing("tokenizer*")(folder)
    lenders = [
        str(folder),
        str(tiny.save(tmp_path / "original", chat=True)),
        str(tiny.save(tmp_path / "base")),
    ]
    source = find_model(str(folder), lenders)
    assert source.notes == (f"{folder} holds no tokenizer, so that of {lenders[1]} is used.",)
    assert loaded(folder, lenders).prompter.tokenizer.chat_template == tiny.CHAT_TEMPLATE
    assert not find_model(lenders[2], lenders).borrowed_tokenizer

    before = source.fingerprint()
    older(tmp_path / "original")
    assert source.fingerprint() == before
    (tmp_path / "original/chat_template.jinja").write_text("another")
    assert source.fingerprint() != before


def test_only_a_token_that_is_never_fed_may_lack_an_embedding(folder):
    tokenizer = tiny.tokenizer()
    tokenizer.add_special_tokens({"pad_token": "[PAD]"})
    tokenizer.save_pretrained(folder)
    assert "[PAD] with no embedding" in loaded(folder).notes[0]
    tokenizer.add_tokens(["Quillon"])
    tokenizer.save_pretrained(folder)
    with pytest.raises(UserError, match="902 tokens, but the model has embeddings for 900: 'Quillon'"):
        loaded(folder)


def test_the_fingerprint_covers_pickled_weights_and_not_the_optimizer(folder):
    gone(folder)
    pickling(dict)(folder)
    before = find_model(str(folder)).fingerprint()
    writing("optimizer.bin", "training_args.bin")(folder)
    assert find_model(str(folder)).fingerprint() == before
    pickling(lambda weights: weights | {NORM: weights[NORM] * 2})(folder)
    assert find_model(str(folder)).fingerprint() != before


def test_finding_a_model_imports_no_torch(folder):
    program = (
        "import sys; from unlearnscope.lm.source import find_model; "
        "find_model(sys.argv[1]).fingerprint(); print('torch' in sys.modules)"
    )
    assert subprocess.check_output([sys.executable, "-c", program, folder], text=True).strip() == "False"


@pytest.fixture
def hub(tmp_path, monkeypatch):
    """A folder for each revision of owner/model. Each revision is its own commit."""

    def download(repository, revision, allow_patterns, ignore_patterns):
        assert repository == "owner/model"
        if not (remote := tmp_path / "hub" / (revision or "main")).is_dir():
            response = Mock(headers={})
            raise huggingface_hub.errors.RevisionNotFoundError("refused", response=response)
        (snapshot := tmp_path / "snapshots" / remote.name).mkdir(parents=True, exist_ok=True)
        for path in remote.iterdir():
            allowed, ignored = (
                any(fnmatch(path.name, p) for p in of) for of in (allow_patterns, ignore_patterns)
            )
            if allowed and not ignored:
                shutil.copy(path, snapshot)
        return str(snapshot)

    monkeypatch.setattr(huggingface_hub, "snapshot_download", download)
    return tmp_path / "hub"


def test_a_revision_is_fetched_for_a_model_and_for_an_adapters_base(hub, tmp_path):
    tiny.save(hub / "main")
    tiny.save(hub / "step1000", seed=1)
    assert_same_logits(loaded("owner/model").network, tiny.network())
    assert_same_logits(loaded("owner/model@step1000").network, tiny.network(seed=1))
    with pytest.raises(UserError, match="has no revision step9"):
        find_model("owner/model@step9")

    adapted = get_peft_model(tiny.network(seed=1), LoraConfig(init_lora_weights=False))
    adapted.save_pretrained(tmp_path / "adapter")
    edit_json(
        tmp_path / "adapter/adapter_config.json", base_model_name_or_path="owner/model", revision="step1000"
    )
    assert_same_logits(loaded(tmp_path / "adapter").network, adapted)


@pytest.mark.parametrize("fetched", [WHOLE, PICKLE])
def test_one_format_is_fetched(hub, fetched):
    pickling(dict)(remote := tiny.save(hub / "main"))
    writing("training_args.bin", "optimizer.safetensors")(remote)
    if fetched == PICKLE:
        gone(remote)
    files = find_model("owner/model").folder.iterdir()
    assert [path.name for path in files if path.suffix != ".json"] == [fetched]


def test_a_quantised_model_is_refused_before_its_weights_are_fetched(hub, tmp_path):
    configured(quantization_config={"quant_method": "awq"})(tiny.save(hub / "main"))
    with pytest.raises(UserError, match="awq"):
        find_model("owner/model")
    assert not (tmp_path / "snapshots/main" / WHOLE).exists()
