"""Keep freed memory for the next batch. glibc hands it to the kernel, which must then zero it again."""

import ctypes
import platform
from collections.abc import Iterator
from contextlib import contextmanager

_TRIM_THRESHOLD, _MMAP_THRESHOLD, _MMAP_MAX = -1, -3, -4  # from malloc.h
_KEEPING = {_TRIM_THRESHOLD: -1, _MMAP_MAX: 0}
# glibc has no way to read these back. They are what it settles on by itself once large blocks are freed.
_USUAL = {_TRIM_THRESHOLD: 2**26, _MMAP_THRESHOLD: 2**25, _MMAP_MAX: 65536}
_libc = ctypes.CDLL(None) if platform.libc_ver()[0] == "glibc" else None
_depth = 0


@contextmanager
def reusing_memory() -> Iterator[None]:
    """What was kept is given back when the outermost block ends. Without glibc it does nothing."""
    global _depth
    if _libc is None:
        yield
        return
    _depth += 1
    try:
        for setting in _KEEPING.items():
            _libc.mallopt(*setting)
        yield
    finally:
        _depth -= 1
        if not _depth:
            for setting in _USUAL.items():
                _libc.mallopt(*setting)
            release_memory()


def release_memory() -> None:
    if _libc is not None:
        _libc.malloc_trim(0)
