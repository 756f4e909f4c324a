# Sourced by tpu.sh: asks for a slice, learns its state, and deletes it.

slice() { call gcloud compute tpus queued-resources "$@" --project="$PROJECT" --zone="$ZONE"; }

# Sets $state. A failed call says nothing about the slice, so this waits for an answer.
read_state() {
  until state=$(slice describe "$NAME" --format='value(state.state)' 2>"$scratch/error"); do
    if grep -q NOT_FOUND "$scratch/error"; then state=DELETED && return; fi
    cat "$scratch/error" >&2
    sleep "$POLL_SECONDS"
  done
}

# Whether the cloud has taken the slice back. One that somebody deleted ends the script.
is_lost() {
  read_state
  case $state in
    SUSPENDING | SUSPENDED | FAILED) return 0 ;;
    DELETING | DELETED) ours='' may_be_running='' && fail "$NAME doesn't exist in $ZONE." ;;
    *) return 1 ;;
  esac
}

# Takes a failed run's status. A preemption shows late, so after a SIGTERM this waits longer.
was_preempted() {
  local polls=$(($1 == 143 ? 5 : 1))
  until is_lost; do
    if ((polls-- == 0)); then return 1; fi
    sleep "$POLL_SECONDS"
  done
}

# Tries a step three times, unless the slice is lost.
retry() {
  local tries=3
  until "$@"; do
    if is_lost || ((--tries == 0)); then return 1; fi
    sleep "$POLL_SECONDS"
  done
}

request() {
  local spot=()
  if [ "${SPOT:-0}" != 0 ]; then spot=(--spot); fi
  slice create "$NAME" --node-id="$NAME" --accelerator-type="${TYPE:?name the type of slice}" \
    --runtime-version="${RUNTIME:?name its runtime version}" ${spot[@]+"${spot[@]}"}
}

await() {
  if [ "$printing" ]; then return; fi
  until is_lost; do
    if [ "$state" = ACTIVE ]; then return 0; fi
    sleep "$POLL_SECONDS"
  done
  if [ "$state" = FAILED ]; then fail "the request for $NAME failed."; fi
  return 1
}

delete() {
  local tries=3
  until slice delete "$NAME" --force --quiet; do
    read_state
    if [ "$state" = DELETED ]; then return 0; fi
    if ((--tries == 0)); then
      echo "error: $NAME still exists, and may cost money. Try launch/tpu.sh delete." >&2
      return 1
    fi
    sleep "$POLL_SECONDS"
  done
}
