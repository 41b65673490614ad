"""Compute with torch's own operations, at the precision that was asked for."""

from contextlib import AbstractContextManager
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
