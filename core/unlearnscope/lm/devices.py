"""Choose where, and in which precision, to compute."""

import torch

from unlearnscope.errors import UserError

SPLIT = "split"  # a device setting: the model's layers are spread over all the GPUs
# Narrower models spend their time outside the matrix products, and lose the most to rounding.
_NARROW = 512


def pick_device(requested: str = "auto") -> torch.device:
    """For `SPLIT`, the first GPU."""
    present = ["cpu"]
    if torch.backends.mps.is_available():
        present.insert(0, "mps")
    if torch.cuda.is_available():
        present[:0] = ["cuda", *(f"cuda:{index}" for index in range(torch.cuda.device_count())), SPLIT]
    if requested == "auto":
        return torch.device(present[0])
    if requested not in present:
        raise UserError(
            f"The device {requested} was asked for, but this machine has only: {', '.join(present)}. "
            "Choose one of those, or auto."
        )
    return torch.device("cuda:0" if requested == SPLIT else requested)


def pick_dtype(requested: str, device: torch.device, width: int) -> torch.dtype:
    """`width` is that of the model's states."""
    if requested == "auto":
        if device.type == "cpu":
            fast = _cpu_multiplies_bfloat16()
        else:
            fast = device.type == "cuda" and torch.cuda.is_bf16_supported(including_emulation=False)
        return torch.bfloat16 if fast and width > _NARROW else torch.float32
    return {"float32": torch.float32, "bfloat16": torch.bfloat16}[requested]


def _cpu_multiplies_bfloat16() -> bool:
    # Other CPUs emulate it, several times slower than float32.
    has = torch.cpu.get_capabilities()
    return bool(has.get("amx_bf16") or has.get("avx512_bf16")) and torch.backends.mkldnn.is_available()


def is_out_of_memory(error: BaseException) -> bool:
    # Only CUDA has an exception class for it; the CPU and MPS allocators raise a plain RuntimeError.
    return isinstance(error, (torch.OutOfMemoryError, MemoryError)) or (
        isinstance(error, RuntimeError)
        and any(sign in str(error) for sign in ("out of memory", "can't allocate memory"))
    )
