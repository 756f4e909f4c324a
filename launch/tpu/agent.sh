# Sourced by tpu.sh: puts gcloud's key in an ssh-agent, which it needs to reach many hosts at once.

own_agent=

# The user's agent serves if it has the key. Otherwise one is started for this script alone.
open_agent() {
  local key=$HOME/.ssh/google_compute_engine fingerprint
  if [ ! -e "$key" ]; then
    # gcloud would make this key at its first connection, too late for the agent.
    local passphrase=(-N '')
    if [ -t 0 ]; then passphrase=(); fi
    echo "Making $key" >&2
    (umask 077 && mkdir -p "$HOME/.ssh")
    ssh-keygen -q -t rsa -f "$key" ${passphrase[@]+"${passphrase[@]}"}
  fi
  fingerprint=$(ssh-keygen -lf "$key" | sed 's/^[0-9]* \([^ ]*\).*/\1/')
  if [[ $(ssh-add -l 2>/dev/null) = *"$fingerprint"* ]]; then return 0; fi
  ssh-agent -s -a "$scratch/agent" >"$scratch/agent.sh"
  source "$scratch/agent.sh" >/dev/null
  own_agent=$SSH_AGENT_PID
  ssh-add -q "$key" || fail "couldn't unlock $key. Give it to ssh-add first."
}

close_agent() { if [ "$own_agent" ]; then kill "$own_agent"; fi; }
