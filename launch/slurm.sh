#!/usr/bin/env bash
# Usage: launch/slurm.sh [--print] FLAGS of train
#
# Submits a run with a process for each GPU. It saves before its time is up, and queues again.
# --print shows the command and the job, and submits nothing. Settings come from the environment:
#   NODES (1), GPUS a node (8), CPUS a GPU (8), TIME (24:00:00), PYTHON (.venv/bin/python),
#   and Slurm's own, such as SBATCH_PARTITION and SBATCH_ACCOUNT.
set -euo pipefail

printing=
if [ "${1:-}" = --print ]; then printing=1 && shift; fi
if [ $# = 0 ]; then sed -n '2,7s/^# \{0,1\}//p' "$0" >&2 && exit 2; fi
python=${PYTHON:-$(cd "$(dirname "$0")/.." && pwd)/.venv/bin/python}

submit=(sbatch --job-name=vps-jax --nodes="${NODES:-1}" --ntasks-per-node="${GPUS:-8}"
  --gpus-per-node="${GPUS:-8}" --cpus-per-task="${CPUS:-8}" --time="${TIME:-24:00:00}"
  --signal=TERM@300 --requeue --open-mode=append)
# A run that saved on SIGTERM exits with 143. A cancelled job's script ends before that test.
job="#!/usr/bin/env bash
srun --cpus-per-task=${CPUS:-8} $(printf '%q ' "$python" -m vps_jax.main "$@")
status=\$?
if [ \$status = 143 ]; then scontrol requeue \"\$SLURM_JOB_ID\"; fi
exit \$status"

if [ "$printing" ]; then
  printf '%q ' "${submit[@]}" && printf "<<'JOB'\n%s\nJOB\n" "$job"
else
  "${submit[@]}" <<<"$job"
fi
