#!/usr/bin/env bash
# Usage, on a TPU host: on_host.sh FUNCTION ARGUMENTS. hosts.sh calls it over ssh.
#
# Standard output carries the reply, and standard error what the user should see. Each run has a
# folder with its log, its pid, a lock that is held while it lives, and at last its exit status.
set -euo pipefail
runs=vps_jax_runs
trainer=vps_jax_env/bin/vps-jax
mkdir -p $runs

reply() { echo "reply: $1"; }

# Prints running, an exit status, vanished or none. The lock is read before the status, so that a
# run which ends in between doesn't seem to have vanished.
state() {
  local run=$runs/$1 state=vanished
  if [ ! -d "$run" ]; then echo none && return; fi
  flock --shared --nonblock 7 7>>"$run/lock" || state=running
  if [ -s "$run/status" ]; then cat "$run/status"; else echo $state; fi
}

report() { reply "$(state "$1")"; }

# Takes a version of Python, which uv brings, as the host's own is too old.
install() {
  exec 8>$runs/install.lock && flock 8 # An install whose connection dropped may still go on.
  local wheel=("$(dirname "$0")"/*.whl)
  python3 -m pip install --quiet --upgrade --target=vps_jax_uv uv
  vps_jax_uv/bin/uv venv --clear --python "$1" vps_jax_env
  vps_jax_uv/bin/uv pip install --python vps_jax_env "${wheel[0]}[tpu]"
  reply 0
}

# Takes a run's id and its flags. An id starts once, however often it is asked for.
start() {
  local run=$runs/$1
  exec 8>$runs/start.lock && flock 8
  if [ -d "$run" ]; then reply 0 && return; fi
  if [ ! -x $trainer ]; then reply none && return; fi
  if [ "$(state latest)" = running ]; then reply busy && return; fi
  mkdir "$run"
  exec 9>"$run/lock" && flock 9
  ln -sfn "$1" $runs/latest
  setsid --wait bash "$0" supervise "$run" "${@:2}" </dev/null &>"$run/log" 8>&-
  reply 0
}

# It has a session of its own and the run's lock, and returns at once.
supervise() {
  {
    local status=0
    PYTHONUNBUFFERED=1 $trainer "${@:2}" &
    echo $! >"$1/pid"
    wait $! || status=$?
    echo $status >"$1/status"
  } &
}

# Takes a signal and a run's id.
send() {
  if [ "$(state "$2")" = running ]; then kill -"$1" "$(cat "$runs/$2/pid")" || true; fi
  reply 0
}

# Shows what a reader hasn't seen of a run's log, up to its last megabyte.
show() {
  local log=$runs/$1/log mark=$runs/$1/seen_by_$2 seen size
  size=$(wc -c <"$log") || return
  seen=$(cat "$mark" 2>/dev/null) || seen=0
  seen=$((size - seen > 1000000 ? size - 1000000 : seen))
  tail -c +$((seen + 1)) "$log" | head -c $((size - seen)) >&2
  echo "$size" >"$mark"
}

# Takes a run's id, a reader's id and seconds. Shows the log for that long, or until the run ends.
watch() {
  local state seconds=$3
  while state=$(state "$1") && [ "$state" != none ]; do
    show "$1" "$2" || true # A full disk mustn't hide the run's state.
    if [ "$state" != running ] || ((SECONDS >= seconds)); then break; fi
    sleep 1
  done
  reply "$state"
}

"$@"
