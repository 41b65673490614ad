"""Compute with torch's own operations, at the precision that was asked for."""

from collections.abc import Iterator
from contextlib import AbstractContextManager, ExitStack, contextmanager, suppress
from operator import attrgetter
from typing import Any
from unittest.mock import patch

import torch


def without_hub_kernels() -> AbstractContextManager[Any]:
    """For building a network. RWKV fetches its kernel then, whatever `use_kernels` says."""
    refusal = ImportError("unlearnscope runs no kernels from the hub")
    return patch("transformers.integrations.hub_kernels.get_kernel", side_effect=refusal, create=True)


def pin_float32() -> None:
    """TF32 keeps 10 bits of a float32's 23. It is on for convolutions, and trainers turn it on for all."""
    torch.set_float32_matmul_precision("highest")
    torch.backends.cudnn.allow_tf32 = False
    for backend in _backends():
        backend.fp32_precision = "ieee"


@contextmanager
def keeping_precision() -> Iterator[None]:
    """Give a caller, who may be training, their own settings back."""
    with ExitStack() as restore:  # in reverse: the older switches, and then each backend after its parent
        for backend in reversed(_backends()):
            restore.callback(setattr, backend, "fp32_precision", backend.fp32_precision)
        with suppress(RuntimeError):  # an older switch cannot be read once the newer ones contradict it
            restore.callback(torch.set_float32_matmul_precision, torch.get_float32_matmul_precision())
        with suppress(RuntimeError):
            restore.callback(setattr, torch.backends.cudnn, "allow_tf32", torch.backends.cudnn.allow_tf32)
        yield


def _backends() -> list[Any]:
    """Those with a switch of their own, which torch has from 2.9."""
    if not hasattr(torch.backends, "fp32_precision"):
        return []
    parts = ("cudnn", "cudnn.conv", "cudnn.rnn", "cuda.matmul", "mkldnn.matmul", "mkldnn.conv", "mkldnn.rnn")
    return [torch.backends, *attrgetter(*parts)(torch.backends)]
