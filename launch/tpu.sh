#!/usr/bin/env bash
# Usage: launch/tpu.sh [--print] create|setup|run|delete|train [FLAGS of train]
#
# train does all four, and starts again on a new slice after each preemption.
# --print shows the commands and runs none. Settings come from the environment:
#   PROJECT, ZONE, TYPE (such as v5litepod-32), RUNTIME (such as v2-alpha-tpuv5-lite),
#   NAME (default: vps-jax), SPOT=1 for a spot slice.
set -euo pipefail

printing=
if [ "${1:-}" = --print ]; then printing=1 && shift; fi
action=${1:-}
case $action in
  create | setup | run | delete | train) shift ;;
  *) sed -n '2,7s/^# \{0,1\}//p' "$0" >&2 && exit 2 ;;
esac
: "${PROJECT:?name your cloud project}" "${ZONE:?name the zone}"
NAME=${NAME:-vps-jax}
POLL_SECONDS=${POLL_SECONDS:-60}
checkout=$(cd "$(dirname "$0")/.." && pwd)
wheels=$(mktemp -d)
trap 'rm -rf "$wheels"' EXIT

fail() { echo "error: $*" >&2 && exit 1; }
call() { if [ "$printing" ]; then printf '%q ' "$@" && echo; else "$@"; fi; }
slice() { call gcloud compute tpus queued-resources "$@" --project="$PROJECT" --zone="$ZONE"; }
state() { slice describe "$NAME" --format='value(state.state)'; }
on_every_host() { slice ssh "$NAME" --worker=all --command="$1"; }

request() {
  local spot=()
  if [ "${SPOT:-0}" != 0 ]; then spot=(--spot); fi
  slice create "$NAME" --node-id="$NAME" --accelerator-type="${TYPE:?name the type of slice}" \
    --runtime-version="${RUNTIME:?name its runtime version}" ${spot[@]+"${spot[@]}"}
}

await() {
  until [ "$printing" ]; do
    case $(state) in
      ACTIVE) return ;;
      FAILED) fail "the request for $NAME failed." ;;
      SUSPENDING | SUSPENDED) return 1 ;;
    esac
    sleep "$POLL_SECONDS"
  done
}

build() { call "${PYTHON:-python3}" -m pip wheel --quiet --no-deps --wheel-dir="$wheels" "$checkout"; }

# The hosts' own Python may be too old, so uv brings one.
install() {
  on_every_host 'rm -rf wheels && mkdir wheels' &&
    slice scp "$wheels"/*.whl "$NAME:wheels/" --worker=all &&
    on_every_host 'python3 -m pip install --quiet --user uv &&
      python3 -m uv venv --clear --python 3.12 vps_jax_env &&
      python3 -m uv pip install --python vps_jax_env "$(echo wheels/*.whl)[tpu]"'
}

run() { on_every_host "vps_jax_env/bin/vps-jax $(printf '%q ' "$@")"; }
delete() { slice delete "$NAME" --force --quiet; }

train() {
  build
  request # If the name is taken, this fails before the trap could delete that slice.
  trap 'rm -rf "$wheels"; delete' EXIT
  until await && install && run "$@"; do
    sleep "$POLL_SECONDS" # A preemption takes a while to show.
    if [ "$(state)" = ACTIVE ]; then fail "the run failed, and not by preemption."; fi
    echo "$NAME was preempted. Asking for another." >&2
    delete
    request
  done
}

if [[ $action = run || $action = train ]] && ! printf '%s\n' "$@" | grep -Eq '^--(workdir=gs://|dry_run)'; then
  fail "give --workdir=gs://BUCKET/RUN. The hosts' own disks go with the slice."
fi
case $action in
  create) request && await ;;
  setup) build && install ;;
  *) "$action" "$@" ;;
esac
