#!/usr/bin/env bash
# Runs ruff, mypy and the tests. Flags go to pytest.
set -euo pipefail
source "$(dirname "$0")/environment.sh"
.venv/bin/ruff check .
.venv/bin/ruff format --check .
.venv/bin/mypy
export GLIBC_TUNABLES=glibc.malloc.hugetlb=1  # As the commands set it; see vps_jax/runtime/process.py.
exec .venv/bin/python -m pytest --numprocesses=auto --maxprocesses=4 --dist=worksteal "$@"
