#!/usr/bin/env bash
# Usage: launch/tpu.sh [--print] create|setup|run|attach|stop|delete|train [FLAGS of train]
#
# train does create, setup, run and delete, and starts again on a new slice after a preemption.
# A run outlives this script: attach follows its log again, and stop makes it save and end.
# --print shows the commands and runs none. Settings come from the environment:
#   PROJECT, ZONE, TYPE (such as v5litepod-32), RUNTIME (such as v2-alpha-tpuv5-lite),
#   NAME (default: vps-jax), SPOT=1 for a spot slice, POLL_SECONDS (60).
set -euo pipefail

printing=
if [ "${1:-}" = --print ]; then printing=1 && shift; fi
action=${1:-}
case $action in
  create | setup | run | attach | stop | delete | train) shift ;;
  *) sed -n '2,8s/^# \{0,1\}//p' "$0" >&2 && exit 2 ;;
esac
: "${PROJECT:?name your cloud project}" "${ZONE:?name the zone}"
NAME=${NAME:-vps-jax}
POLL_SECONDS=${POLL_SECONDS:-60}
checkout=$(cd "$(dirname "$0")/.." && pwd)
scratch=$(mktemp -d)
ours=           # Whether train made the slice, and so has to delete it.
may_be_running= # From the first try to start a run until its end is known.

fail() { echo "error: $*" >&2 && exit 1; }
call() { if [ "$printing" ]; then printf '%q ' "$@" && echo; else "$@"; fi; }
source "$checkout/launch/tpu/slice.sh"
source "$checkout/launch/tpu/agent.sh"
source "$checkout/launch/tpu/hosts.sh"

finish() {
  local status=$?
  set +e
  close_agent
  if [ "$may_be_running" ]; then
    echo "$NAME and its run are left as they are. See launch/tpu.sh attach, stop and delete." >&2
  elif [ "$ours" ] && ! delete && [ $status = 0 ]; then
    status=1
  fi
  rm -rf "$scratch"
  exit $status
}

# Only a user's wish ends a slice with a run on it. A hangup doesn't.
cancel() {
  if [ "$ours" ]; then may_be_running=; fi
  exit "$1"
}

train() {
  local status
  build
  while true; do
    request # If the name is taken, this fails before the slice counts as ours.
    ours=1
    await && retry install && run "$@" && return
    status=$?
    if ! was_preempted $status; then
      echo "error: the setup or the run failed with status $status, and not by preemption." >&2
      return $status
    fi
    echo "$NAME was preempted. Asking for another." >&2
    ours=
    delete
  done
}

trap finish EXIT
trap 'cancel 130' INT
trap 'cancel 143' TERM
if [[ $action = run || $action = train ]] && ! grep -Eq '^--(workdir=gs://|dry_run)' < <(printf '%s\n' "$@"); then
  fail "give --workdir=gs://BUCKET/RUN. The hosts' own disks go with the slice."
fi
if [[ $action != create && $action != delete && ! $printing ]]; then open_agent; fi
case $action in
  create) request && await ;;
  setup) require_idle && build && { retry install || fail "couldn't install on $NAME."; } ;;
  run) require_idle && run "$@" ;;
  attach) follow latest ;;
  stop) stop ;;
  delete) delete ;;
  train) train "$@" ;;
esac
