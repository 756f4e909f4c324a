# Sourced by demo.sh and test.sh: enters the checkout, and installs it into .venv.
# It installs again only when setup.cfg or the checkout's place has changed, so later runs need no
# network. PYTHON names the interpreter for a new .venv.
if [[ ${PYTHON:-} = [!/]*/* ]]; then PYTHON=$PWD/$PYTHON; fi
cd "$(dirname "${BASH_SOURCE[0]}")/.." || exit
source launch/python.sh

fail() { echo "error: $*" >&2 && exit 1; }

venv_is_fit() {
  [ -f .venv/pyvenv.cfg ] && has_version .venv/bin/python || return 1
  # An environment that uv made has no pip.
  [ -f .venv/bin/pip ] || .venv/bin/python -m ensurepip --default-pip &>/dev/null || return 1
  # Scripts name their interpreter by its whole path, which is wrong after a move or a copy.
  [ "$(sed -n '1,2s|^[^/]*\(/.*\)/bin/python.*|\1|p' .venv/bin/pip 2>/dev/null)" -ef .venv ]
}

# venv makes its folders and a .gitignore before it writes pyvenv.cfg.
venv_is_disposable() {
  [ -f .venv/pyvenv.cfg ] || [ ! -e .venv ] || [ ! "$(find .venv -type f ! -name .gitignore)" ]
}

make_venv() {
  local python
  if [ -L .venv ]; then
    fail ".venv is a link, and not to an environment of Python $version. Remove the link."
  fi
  venv_is_disposable || fail ".venv isn't a virtual environment. Move it away."
  python=$(find_python) ||
    fail "found no Python $version with venv and ensurepip. Install it, or name it in PYTHON."
  if [ -f .venv/pyvenv.cfg ]; then
    echo "Rebuilding .venv with Python $version. Install extras such as cuda again afterwards."
    # pyvenv.cfg stays, so that an interrupted rebuild still leaves a virtual environment.
    find .venv -mindepth 1 ! -path .venv/pyvenv.cfg -delete
  fi
  "$python" -m venv .venv
}

install_source() { pwd -P && cat setup.cfg; }

if [ "${PYTHON:-}" ] && ! has_version "$PYTHON"; then
  fail "PYTHON=$PYTHON isn't a working Python $version. Name one, or unset PYTHON."
fi
venv_is_fit || make_venv
if [ "$(install_source)" != "$(cat .venv/installed-from 2>/dev/null)" ]; then
  echo "Installing into .venv"
  .venv/bin/python -m pip install --quiet --editable ".[dev]"
  install_source >.venv/installed-from
fi
