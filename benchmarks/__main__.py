"""Runs the named benchmarks, or all. Times are seconds; a ratio above 1 means we are faster."""

import argparse
import json
import multiprocessing
import os
import pathlib
from concurrent.futures import ProcessPoolExecutor

from benchmarks.registry import BENCHMARKS, run
from vps_jax.runtime.process import ask_for_huge_pages


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--json", type=pathlib.Path, metavar="FILE")
    args = parser.parse_args()
    if unknown := set(args.names) - BENCHMARKS.keys():
        parser.error(f"unknown benchmark {unknown.pop()}. Choose from: {', '.join(BENCHMARKS)}.")

    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")  # The peers share the GPU.
    ask_for_huge_pages()  # As the commands do. The peers get them too.
    results = {}
    for name in args.names or BENCHMARKS:
        # A process for each, so that its peak memory and its compilation are its own.
        with ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as pool:
            results[name] = pool.submit(run, name).result()
        print(name)
        for key, value in results[name].items():
            print(f"  {key}: {value:.4g}" if isinstance(value, float) else f"  {key}: {value}")
        if args.json:
            args.json.write_text(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
