#!/bin/sh
# Print the path of a Python of the version in .python-version. The variable PYTHON names the only one to try.
version=$(cat "$(dirname "$0")/../.python-version")

# A pyenv shim exists whether or not its version is selected, so each candidate is run.
# The real path outlives a virtual environment that `make` replaces.
print_if_matching() {
    "$1" -c 'import os, sys
if "%d.%d" % sys.version_info[:2] != sys.argv[1]: sys.exit(1)
print(os.path.realpath(sys.executable))' "$version" 2>/dev/null && exit 0
}

if [ -n "$PYTHON" ]; then
    print_if_matching "$PYTHON"
    echo "PYTHON=$PYTHON is not Python $version. Name one that is, or leave PYTHON unset." >&2
    exit 1
fi
IFS=:
for directory in $PATH; do
    print_if_matching "$directory/python$version"
done
for candidate in python3 \
    "${PYENV_ROOT:-$HOME/.pyenv}/versions/$version"*/bin/python \
    "${UV_PYTHON_INSTALL_DIR:-$HOME/.local/share/uv/python}/cpython-$version"*/bin/python; do
    print_if_matching "$candidate"
done
echo "srsflow needs Python $version: run 'uv python install $version' or 'pyenv install $version', or get it from python.org, then run make again." >&2
exit 1
