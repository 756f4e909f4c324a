# Sourced by tpu.sh: installs on the slice's hosts, starts a run there, and follows it.
#
# gcloud's status alone proves nothing: it is 0 when gcloud can't prepare the node and runs no
# command. So each host prints a reply. gcloud also repeats a command whose connection drops, so
# each command is safe to repeat.

upload=vps_jax_upload
id=${scratch##*.} # Names this script's run, and its place in a log.

# Runs a command on every host, and sets $replies. Fails unless they all replied.
on_every_host() {
  local status=0 command=(slice ssh "$NAME" --worker=all --command="$1" --no-user-output-enabled
    --ssh-flag=-oConnectTimeout=30 --ssh-flag=-oServerAliveInterval=30)
  if [ "$printing" ]; then "${command[@]}" && replies=0 && return; fi
  "${command[@]}" </dev/null >"$scratch/replies" || status=$?
  replies=$(sed -n 's/^reply: //p' "$scratch/replies" | sort -u)
  [ $status = 0 ] && [ "$replies" ]
}

# Calls a function of on_host.sh on every host.
ask() {
  local script=$upload/on_host.sh
  on_every_host "if [ -e $script ]; then bash $script $(printf '%q ' "$@"); else echo reply: none; fi"
}

replied() { grep -qx "$1" <<<"$replies"; }

require_idle() {
  retry ask report latest || fail "couldn't reach the hosts of $NAME."
  if replied running; then fail "$NAME has a run already. See launch/tpu.sh attach and stop."; fi
}

# The wheel is pure Python, so any version can build it.
build() {
  local python=python3
  if [ -x "$checkout/.venv/bin/pip" ]; then python=$checkout/.venv/bin/python; fi
  call "${PYTHON:-$python}" -m pip wheel --quiet --no-deps --ignore-requires-python \
    --wheel-dir="$scratch" "$checkout"
}

install() {
  on_every_host "rm -rf $upload && mkdir $upload && echo reply: 0" &&
    slice scp "$scratch"/*.whl "$checkout/launch/tpu/on_host.sh" "$NAME:$upload/" --worker=all &&
    ask install "$(cat "$checkout/.python-version")" && [ "$replies" = 0 ]
}

run() {
  may_be_running=1
  if ! retry ask start "$id" "$@"; then
    is_lost || fail "couldn't tell whether the run has started on every host."
  elif replied none; then
    may_be_running='' && fail "nothing is installed on $NAME. Run launch/tpu.sh setup."
  elif replied busy; then
    fail "another run has started on $NAME."
  fi
  follow "$id"
}

stop() {
  retry ask send TERM latest || fail "couldn't reach the hosts of $NAME."
  follow latest
}

# Prints the reply of a host whose run has failed, if there is one.
failure() { grep -E -m 1 '^([1-9]|vanished|none)' <<<"$replies" || true; }

# Shows a run's logs until it ends. Gives the first failure seen on any host, or 143 if the slice
# is lost. The other hosts get ten polls to end after a failure, as they may wait for good.
follow() {
  local status='' polls reached
  may_be_running=1
  while true; do
    if ask watch "$1" "$id" "${POLL_SECONDS%.*}" 2>&1; then reached=1; else reached=; fi
    if [ "$reached" ] && [ "$replies" = none ]; then
      may_be_running='' && fail "$NAME has no run."
    fi
    # While a run starts, a host may still reply for the one before it.
    if [ "$reached" ] && [ ! "$(failure)" ]; then status=; fi
    if [ ! "$status" ]; then status=$(failure) polls=10; fi
    if [ "$reached" ] && ! replied running; then break; fi
    if [ "$status" ] && ((--polls == 0)); then
      ask send KILL "$1" || true
      break
    fi
    if [ "$reached" ]; then continue; fi
    if is_lost; then
      echo "The run has ended, as $NAME was preempted." >&2
      status=143 && break
    fi
    echo "Can't reach every host of $NAME. Trying again." >&2
    sleep "$POLL_SECONDS"
  done
  may_be_running=
  case $status in
    vanished | none) echo "A host has lost the run, as after a reboot." >&2 && return 1 ;;
    *) return "${status:-0}" ;;
  esac
}
