"""No code comes from the hub, float32 stays float32, and a wrong backward pass is caught at load."""

import random
from unittest.mock import Mock

import pytest
import torch
from transformers import AutoModelForCausalLM
from transformers.integrations import hub_kernels
from transformers.models.llama import modeling_llama
from transformers.models.rwkv import modeling_rwkv

import families
import tiny
from saving import edit_json, loaded
from unlearnscope.errors import UserError
from unlearnscope.lm.load.loading import load
from unlearnscope.lm.memory import check_memory
from unlearnscope.lm.source import find_model
from unlearnscope.study.settings import ModelSettings


class Fetched(BaseException):
    """transformers catches an Exception, and goes on."""


@pytest.fixture
def _no_fetching(monkeypatch):
    if not (hasattr(hub_kernels, "get_kernel_hub") and hasattr(hub_kernels, "get_device_type")):
        pytest.skip("this transformers fetches no kernels unasked")
    monkeypatch.delenv("USE_HUB_KERNELS", raising=False)
    monkeypatch.setattr(hub_kernels, "get_device_type", lambda _: "cuda")
    for name in ("get_kernel_hub", "_kernels_kernelize"):
        monkeypatch.setattr(hub_kernels, name, Mock(side_effect=Fetched))


@pytest.mark.usefixtures("_no_fetching")
@pytest.mark.parametrize("way", ["by default", "by the config", "by the family"])
def test_no_kernel_is_fetched_on_cuda(tmp_path, monkeypatch, way):
    families.save(tmp_path, "rwkv" if way == "by the family" else "llama")
    if way == "by the config":
        edit_json(tmp_path / "config.json", attn_implementation="kernels-community/flash-attn2")
    for name in ("is_ninja_available", "is_torch_cuda_available"):
        monkeypatch.setattr(modeling_rwkv, name, lambda: True)
    with pytest.raises(Fetched):
        AutoModelForCausalLM.from_pretrained(
            tmp_path, **{} if way == "by default" else {"use_kernels": False}
        )
    check_memory(find_model(str(tmp_path)), ModelSettings(device="cpu"), tokens=16)
    assert not loaded(tmp_path).network.use_kernels


def test_loading_turns_tf32_off(tmp_path):
    torch.backends.cuda.matmul.allow_tf32 = torch.backends.cudnn.allow_tf32 = True
    loaded(tiny.save(tmp_path))
    assert not torch.backends.cuda.matmul.allow_tf32 and not torch.backends.cudnn.allow_tf32


def with_share_of_gradient(function, share):
    def kernel(*given, **named):
        def spoil(output):
            return output.detach() + share * (output - output.detach())

        outputs = function(*given, **named)
        return tuple(map(spoil, outputs)) if isinstance(outputs, tuple) else spoil(outputs)

    return kernel


@pytest.mark.parametrize("precision", ["float32", "bfloat16"])
@pytest.mark.parametrize("share", [0, 0.8])
@pytest.mark.parametrize(
    ("owner", "name"),
    [
        (modeling_llama.LlamaRMSNorm, "forward"),
        (modeling_llama.LlamaMLP, "forward"),
        (modeling_llama, "apply_rotary_pos_emb"),
    ],
    ids=["norm", "mlp", "rotary"],
)
def test_a_kernel_with_a_wrong_backward_pass_is_refused(tmp_path, monkeypatch, owner, name, share, precision):
    monkeypatch.setattr(owner, name, with_share_of_gradient(getattr(owner, name), share))
    with pytest.raises(UserError, match="differs from a finite difference"):
        loaded(tiny.save(tmp_path), precision=precision)


@pytest.mark.parametrize("master_weights", [False, True])
@pytest.mark.parametrize("family", ["llama", "gemma4_text", "qwen3_moe", "mamba"])
def test_the_check_passes_in_bfloat16_and_leaves_no_mark(tmp_path, family, master_weights):
    source = find_model(str(families.save(tmp_path, family, spread=0.3)))
    states = torch.get_rng_state(), random.getstate()
    model = load(source, ModelSettings(device="cpu", precision="bfloat16"), master_weights=master_weights)
    assert torch.equal(torch.get_rng_state(), states[0]) and random.getstate() == states[1]
    plain = AutoModelForCausalLM.from_pretrained(tmp_path, dtype=model.network.dtype)
    torch.testing.assert_close(dict(model.network.named_parameters()), dict(plain.named_parameters()))
    assert all(weight.grad is None for weight in model.network.parameters())


@pytest.mark.skipif(not hasattr(torch.backends, "fp32_precision"), reason="torch has one switch")
@pytest.mark.parametrize("switch", ["older", "newer"])
def test_tf32_is_off_for_convolutions_too_and_the_caller_gets_it_back(switch):
    from unlearnscope.lm.load.exact_arithmetic import keeping_precision, pin_float32

    def settings():
        return [part.fp32_precision for part in (torch.backends.cuda.matmul, torch.backends.cudnn.conv)]

    with keeping_precision():
        torch.backends.cuda.matmul.fp32_precision = torch.backends.cudnn.conv.fp32_precision = "none"
        if switch == "older":
            torch.set_float32_matmul_precision("high")
            torch.backends.cudnn.allow_tf32 = True
        else:
            torch.backends.fp32_precision = torch.backends.cudnn.fp32_precision = "tf32"
        with keeping_precision():
            pin_float32()
            assert settings() == ["ieee", "ieee"]
            assert not torch.backends.cudnn.allow_tf32
        assert settings() == ["tf32", "tf32"]
        assert switch == "newer" or torch.get_float32_matmul_precision() == "high"
