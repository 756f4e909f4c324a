"""Settings of the whole process, which commands make and the library leaves alone."""

import ctypes
import functools
import os
import platform

_M_TRIM_THRESHOLD, _M_MMAP_MAX, _M_ARENA_MAX = -1, -4, -8
_GAPS, _GAP_BYTES = 8, 256 << 20


def _existing(path: str) -> str:
    return path if os.path.exists(path) else _existing(os.path.dirname(os.path.abspath(path)))


def keep_compilations() -> None:
    """JAX reads these as it is imported."""
    folder = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ and os.access(_existing(folder), os.W_OK):
        os.environ["JAX_COMPILATION_CACHE_DIR"] = os.path.join(folder, "vps_jax", "compiled")
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(4 << 30))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")


@functools.cache
def keep_freed_memory() -> None:
    """glibc maps XLA's buffers afresh for each step, and faulting them in takes a quarter of it.

    Only its main arena can keep large blocks. Many threads would queue for that one, so large
    machines are left as they are.
    """
    if platform.libc_ver()[0] != "glibc" or (os.cpu_count() or 1) > 16:
        return
    libc = ctypes.CDLL(None)
    for option, value in (_M_ARENA_MAX, 1), (_M_MMAP_MAX, 0), (_M_TRIM_THRESHOLD, -1):
        libc.mallopt(option, value)
    # A small array placed in XLA's freed buffer would make the next step take a second one. So we
    # leave gaps that fit such arrays better. Until they are used, they are only addresses.
    libc.malloc.restype = ctypes.c_size_t
    blocks = [libc.malloc(size) for size in (_GAP_BYTES, _GAP_BYTES // 16) * _GAPS]
    for gap in blocks[::2]:
        libc.free(ctypes.c_void_p(gap))


def list_buckets_afresh() -> None:
    """gcsfs would remember a folder's listing, which other hosts change."""
    os.environ.setdefault("FSSPEC_GCS", '{"use_listings_cache": false}')
