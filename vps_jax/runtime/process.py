"""Settings of the whole process, which commands make and the library leaves alone."""

import os
import platform
import re
import sys

_HUGE_PAGES = "glibc.malloc.hugetlb"


def _existing(path: str) -> str:
    return path if os.path.exists(path) else _existing(os.path.dirname(os.path.abspath(path)))


def keep_compilations() -> None:
    """JAX reads these as it is imported."""
    folder = os.environ.get("XDG_CACHE_HOME") or os.path.expanduser("~/.cache")
    if "JAX_COMPILATION_CACHE_DIR" not in os.environ and os.access(_existing(folder), os.W_OK):
        os.environ["JAX_COMPILATION_CACHE_DIR"] = os.path.join(folder, "vps_jax", "compiled")
        os.environ.setdefault("JAX_COMPILATION_CACHE_MAX_SIZE", str(4 << 30))
    os.environ.setdefault("JAX_PERSISTENT_CACHE_MIN_COMPILE_TIME_SECS", "0.2")


def ask_for_huge_pages() -> bool:
    """For the processes that start from now on. Gives whether that is a change.

    glibc maps XLA's buffers afresh for each step. In small pages, faulting them in takes a third
    of a training step on the CPU. Keeping freed memory in the heap is as fast, but can double it.
    """
    tunables = os.environ.get("GLIBC_TUNABLES", "")
    if platform.libc_ver()[0] != "glibc" or _HUGE_PAGES in tunables:
        return False
    os.environ["GLIBC_TUNABLES"] = ":".join(filter(None, (tunables, f"{_HUGE_PAGES}=1")))
    return True


def restart_with_huge_pages() -> None:
    """glibc reads its settings only at the start. A program that isn't ours is left as it is."""
    # What Python was told to run: without the program's own flags, and switches such as -u.
    launch = sys.orig_argv[1 : len(sys.orig_argv) - len(sys.argv) + 1]
    match [word for word in launch if not re.fullmatch(r"-[BEIOPqsSu]+", word)]:
        case ["-m", "vps_jax.main"]:
            is_ours = True
        case [script]:
            is_ours = os.path.basename(script) == "vps-jax"
        case _:
            is_ours = False
    if is_ours and ask_for_huge_pages():
        os.execv(sys.executable, [sys.executable, *sys.orig_argv[1:]])


def list_buckets_afresh() -> None:
    """gcsfs would remember a folder's listing, which other hosts change."""
    os.environ.setdefault("FSSPEC_GCS", '{"use_listings_cache": false}')
