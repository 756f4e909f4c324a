#!/usr/bin/env bash
# Trains a small VPS-Transformer on generated streets, and scores it. Flags go to `train`.
set -euo pipefail
source "$(dirname "$0")/environment.sh"
exec .venv/bin/python -m vps_jax.main --config=configs/global_s1.py:demo "$@"
