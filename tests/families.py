"""Tiny random models of many more families than `tiny` has, with windows that a short text outgrows."""

import pytest
import torch
import transformers
from transformers import CONFIG_MAPPING, AutoModelForCausalLM

import tiny

# A family takes those of these that its config knows.
_SMALL = {
    **dict.fromkeys(["hidden_size", "word_embed_proj_dim", "attention_hidden_size", "lru_width"], 32),
    **dict.fromkeys(["intermediate_size", "intermediate_size_mlp", "ffn_dim", "mamba_d_ssm"], 64),
    **dict.fromkeys(["moe_intermediate_size", "shared_expert_intermediate_size", "mamba_d_head"], 16),
    **dict.fromkeys(["kv_lora_rank", "q_lora_rank", "chunk_size", "mamba_chunk_size", "floor_scale"], 16),
    **dict.fromkeys(["window_size", "attention_chunk_size", "attention_window_size", "sliding_window"], 12),
    **dict.fromkeys(["head_dim", "qk_rope_head_dim", "qk_nope_head_dim", "v_head_dim", "state_size"], 8),
    **dict.fromkeys(["linear_key_head_dim", "linear_value_head_dim", "mamba_d_state"], 8),
    **dict.fromkeys(["num_attention_heads", "linear_num_value_heads", "mamba_n_heads", "rotary_dim"], 4),
    **dict.fromkeys(["num_experts", "num_local_experts", "n_routed_experts"], 4),
    **dict.fromkeys(["num_hidden_layers", "num_key_value_heads", "num_experts_per_tok"], 2),
    **dict.fromkeys(["n_group", "n_groups", "topk_group", "first_k_dense_replace"], 1),
    "linear_num_key_heads": 2,
    "max_position_embeddings": 256,
}
_SHARED_KEYS = {
    "num_hidden_layers": 4,
    "num_kv_shared_layers": 2,
    "layer_types": ["sliding_attention", "full_attention"] * 2,
    "hidden_size_per_layer_input": 8,
    "vocab_size_per_layer_input": 900,
}
_HYBRID = {"layer_types": ["linear_attention", "full_attention"]}
SETTINGS = {
    **{family: {} for family in ("opt", "gptj", "bloom", "mpt", "falcon", "codegen", "gpt_bigcode", "xglm")},
    **{family: {} for family in ("openai-gpt", "biogpt", "cohere", "olmo2", "stablelm", "starcoder2")},
    **{family: {} for family in ("mixtral", "qwen2_moe", "qwen3_moe", "gpt_oss", "llama4_text", "smollm3")},
    **{family: {} for family in ("mamba", "rwkv", "falcon_h1")},
    "granite": {"logits_scaling": 4.0, "embedding_multiplier": 3.0},
    "gpt_neo": {"attention_types": [[["global", "local"], 1]], "num_layers": 2},
    "deepseek_v3": {"num_key_value_heads": 4},
    "lfm2": {"layer_types": ["conv", "full_attention"]},
    "qwen3_5_text": _HYBRID,
    "qwen3_next": _HYBRID,
    "jamba": {"attn_layer_period": 2, "attn_layer_offset": 1, "use_mamba_kernels": False},
    "mamba2": {"num_heads": 8},
    "recurrent_gemma": {"num_hidden_layers": 3},
    "gemma3n_text": {**_SHARED_KEYS, "activation_sparsity_pattern": [0.0] * 4, "laurel_rank": 4},
    "gemma4_text": {**_SHARED_KEYS, "global_head_dim": 16},
}


def network(family, spread=0.15, **settings):
    if family not in CONFIG_MAPPING:
        pytest.skip(f"this transformers has no {family}")
    if family in ("recurrent_gemma", "gemma3n_text") and transformers.__version__.startswith("4."):
        pytest.skip(f"transformers 4 carries stale states or keys in {family}")
    kind = CONFIG_MAPPING[family]
    known = {*vars(kind()), *kind.attribute_map}
    small = {name: value for name, value in _SMALL.items() if name in known}
    tokens = {"vocab_size": len(tiny.tokenizer()), "bos_token_id": 0, "eos_token_id": 1, "pad_token_id": 1}
    config = kind(**small | SETTINGS.get(family, {}) | settings, **tokens, initializer_range=spread)
    torch.manual_seed(0)
    return AutoModelForCausalLM.from_config(config).eval()


def save(folder, family, **settings):
    network(family, **settings).save_pretrained(folder)
    tiny.tokenizer().save_pretrained(folder)
    return folder
