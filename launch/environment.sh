# Sourced by demo.sh and test.sh: enters the checkout, and installs it into .venv.
# It installs again only when setup.cfg has changed, so later runs need no network.
cd "$(dirname "${BASH_SOURCE[0]}")/.."
if [ ! -x .venv/bin/python ]; then
  "${PYTHON:-python3}" -m venv .venv
fi
if ! cmp -s setup.cfg .venv/installed-setup.cfg; then
  echo "Installing into .venv"
  .venv/bin/python -m pip install --quiet --editable ".[dev]"
  cp setup.cfg .venv/installed-setup.cfg
fi
