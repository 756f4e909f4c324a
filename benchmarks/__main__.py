"""Runs the named benchmarks, or all. Times are seconds; a ratio above 1 means we are faster."""

import argparse
import importlib
import json
import os
import pathlib

import jax

from benchmarks.timing import PeerMissing

# The module that holds each benchmark, as a function of the same name.
BENCHMARKS = {
    "vps_transformer": "inference",
    "vpq_arrays": "scoring",
    "vpq_files": "scoring",
    "stq_arrays": "scoring",
    "tracking": "tracking",
}


def main() -> None:
    parser = argparse.ArgumentParser("python -m benchmarks", description=__doc__)
    parser.add_argument("names", nargs="*", metavar="NAME", help=", ".join(BENCHMARKS))
    parser.add_argument("--json", type=pathlib.Path, metavar="FILE")
    args = parser.parse_args()
    if unknown := set(args.names) - BENCHMARKS.keys():
        parser.error(f"unknown benchmark {unknown.pop()}. Choose from: {', '.join(BENCHMARKS)}.")

    print(f"jax {jax.__version__} on {jax.devices()[0].device_kind}, {os.cpu_count()} cores")
    results = {}
    for name in args.names or BENCHMARKS:
        try:
            result = getattr(importlib.import_module(f"benchmarks.{BENCHMARKS[name]}"), name)()
            result["ratio"] = result["peer"] / result["ours"]
        except PeerMissing as reason:
            result = {"ours": None, "peer": None, "ratio": None, "skipped": str(reason)}
        results[name] = result
        print(name)
        for key, value in result.items():
            print(f"  {key}: {value:.4g}" if isinstance(value, float) else f"  {key}: {value}")
    if args.json:
        args.json.write_text(json.dumps(results, indent=2))


if __name__ == "__main__":
    main()
