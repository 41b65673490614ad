"""Traces and cohorts made of noise, into which a test can plant a signal."""

import numpy as np

from unlearnscope.audit.roles import RoleAssignment
from unlearnscope.audit.traces.trace import Trace


def assignment(identities=30, facts_each=2, seed=0):
    numbers = np.repeat(np.arange(identities), facts_each)
    return RoleAssignment(numbers % 3, numbers, seed=seed)


def noise_trace(texts, layers=2, heads=4, tokens=6, seed=0):
    draw = np.random.default_rng(seed)

    def noise(*shape):
        return draw.normal(size=shape).astype(np.float32)

    log_probability = -np.abs(noise(texts, tokens))
    log_probability[:, 0] = np.nan
    return Trace(
        lengths=np.full(texts, tokens),
        gate_gradient=noise(texts, layers, heads),
        head_entropy=noise(texts, layers, heads),
        head_focus=noise(texts, layers, heads),
        layer=noise(texts, layers, 6),
        transition=noise(texts, layers, 10),
        logit=noise(texts, 6),
        gradient_norm=np.abs(noise(texts, layers)),
        value_rank=draw.integers(1, 100, (texts, layers)),
        token_kind=np.tile(np.array([0, 1, 1, *[0] * (tokens - 5), 6, 2], dtype=np.uint8), texts),
        token_log_probability=log_probability.ravel(),
        token_z_score=log_probability.ravel() + 1,
        last_attention=np.zeros((texts * tokens, 0, 0), dtype=np.uint8),
    )
