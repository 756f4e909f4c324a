# Sourced by environment.sh: finds the Python that .python-version names, or gets it through uv.

version=$(tr -d '[:space:]' <.python-version)

has_version() {
  [ "$("$1" -c 'import sys; print("%d.%d" % sys.version_info[:2])' 2>/dev/null)" = "$version" ]
}

# Prints the interpreter behind a command, if it has our version and can make an environment with
# pip. The command itself may be a shim, or lie in the .venv that is about to go.
resolve() {
  has_version "$1" && "$1" -c 'import ensurepip, sys, venv; print(sys._base_executable)' 2>/dev/null
}

# Every match on PATH counts, as a broken shim may hide a good interpreter.
candidates() { type -ap python3 "python$version" python || true; }

python_on_path() {
  local python
  while IFS= read -r python; do
    if resolve "$python" </dev/null; then return 0; fi
  done <<<"$(candidates)"
  return 1
}

# Installs uv as bin/uv of a folder, with any Python. It works there, since in the checkout
# .python-version makes a shim fail.
install_uv() (
  cd "$1" || exit
  while IFS= read -r python; do
    if ! "$python" -m pip --version &>/dev/null; then
      "$python" -m venv --clear with_pip &>/dev/null || continue
      python=with_pip/bin/python
    fi
    if "$python" -m pip install --quiet --target=. uv </dev/null >&2; then exit 0; fi
  done <<<"$(candidates)"
  exit 1
)

# uv keeps the interpreter in its own data folder, and puts nothing on PATH.
python_from_uv() (
  echo "Getting Python $version through uv" >&2
  uv=uv
  if ! uv --version &>/dev/null; then
    folder=$(mktemp -d) || exit
    trap 'rm -rf "$folder"' EXIT
    install_uv "$folder" || exit
    uv=$folder/bin/uv
  fi
  export UV_PYTHON_PREFERENCE=only-managed UV_PYTHON_INSTALL_BIN=0
  "$uv" python install "$version" >&2 && resolve "$("$uv" python find --system "$version")"
)

find_python() {
  if [ "${PYTHON:-}" ]; then resolve "$PYTHON"; else python_on_path || python_from_uv; fi
}
