#!/usr/bin/env bash
# Runs ruff, mypy and the tests. Flags go to pytest.
set -euo pipefail
source "$(dirname "$0")/environment.sh"
.venv/bin/ruff check .
.venv/bin/ruff format --check .
.venv/bin/mypy
exec .venv/bin/python -m pytest "$@"
