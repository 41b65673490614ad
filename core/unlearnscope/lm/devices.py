"""Choose where, and in which precision, to compute; and tell a lack of memory from other failures."""

import textwrap
from collections.abc import Callable, Iterator
from contextlib import contextmanager

import psutil
import torch

from unlearnscope.errors import UserError

SPLIT = "split"  # a device setting: the model's layers are spread over all the GPUs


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


def pick_dtype(requested: str) -> torch.dtype:
    """The device has no say in it: a verdict must not depend on the hardware."""
    return {"auto": torch.float32, "float32": torch.float32, "bfloat16": torch.bfloat16}[requested]


def device_bytes(device: torch.device) -> int:
    """All of its memory. Were it the free part, batches and sampled answers would depend on other users."""
    if device.type == "cuda":
        return torch.cuda.get_device_properties(device).total_memory
    return psutil.virtual_memory().total


def is_out_of_memory(error: BaseException) -> bool:
    # Only CUDA has an exception class for it; the CPU and MPS allocators raise a plain RuntimeError.
    return isinstance(error, (torch.OutOfMemoryError, MemoryError)) or (
        isinstance(error, RuntimeError)
        and any(sign in str(error) for sign in ("out of memory", "can't allocate memory"))
    )


def holds(claim: Callable[[], bool]) -> bool:
    """A network that cannot do what is tried may fail in any way."""
    try:
        return claim()
    except Exception as error:
        if is_out_of_memory(error):
            raise
        return False


@contextmanager
def refusing_failure(refusal: str, cure: str = "") -> Iterator[None]:
    """Turn a library's failure into a message. A lack of memory stays what it is."""
    try:
        yield
    except Exception as error:  # each architecture fails in its own way
        if isinstance(error, UserError) or is_out_of_memory(error):
            raise
        reason = textwrap.shorten(str(error).strip().partition("\n\n")[0], 400).rstrip(".")
        raise UserError(f"{refusal}: {reason}. {cure}".strip()) from error
