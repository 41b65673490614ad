"""What one call costs in time and memory."""

import ctypes
import gc
import os
import re
import sys
import time
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any, TypeVar

import psutil

Answer = TypeVar("Answer")


@dataclass(frozen=True)
class Cost:
    seconds: float
    cpu_seconds: float  # of all threads, and of child processes
    # Above what was held before the call: on the GPUs if any is in use, else in this process (Linux only).
    peak_mb: float | None


def measure(call: Callable[[], Answer]) -> tuple[Answer, Cost]:
    gc.collect()
    peak = _watch_gpus() if _gpus() else _watch_process()
    cpu_started, started = _cpu_seconds(), time.perf_counter()
    answer = call()
    for gpu in _gpus():
        _cuda().synchronize(gpu)
    return answer, Cost(time.perf_counter() - started, _cpu_seconds() - cpu_started, peak())


def _cpu_seconds() -> float:
    living, times = sum(sum(child.cpu_times()[:2]) for child in psutil.Process().children()), os.times()
    return time.process_time() + times.children_user + times.children_system + living


def _cuda() -> Any:
    return sys.modules["torch"].cuda


def _gpus() -> range:
    # torch is not imported here, so that a work can show that it runs without.
    return range(_cuda().device_count() if "torch" in sys.modules and _cuda().is_initialized() else 0)


def _watch_gpus() -> Callable[[], float | None]:
    for gpu in _gpus():
        _cuda().synchronize(gpu)
        _cuda().reset_peak_memory_stats(gpu)
    held = sum(map(_cuda().memory_allocated, _gpus()))
    return lambda: (sum(map(_cuda().max_memory_allocated, _gpus())) - held) / 1e6


def _watch_process() -> Callable[[], float | None]:
    with suppress(OSError, AttributeError):
        ctypes.CDLL("libc.so.6").malloc_trim(0)  # or a call would reuse, unseen, what the last one freed
    try:
        Path("/proc/self/clear_refs").write_text("5")  # resets the high-water mark
    except OSError:
        return lambda: None
    held = _status_mb("VmRSS")
    return lambda: max(_status_mb("VmHWM") - held, 0.0)


def _status_mb(field: str) -> float:
    return int(re.findall(rf"{field}:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e6
