#!/bin/sh
# Installs the pip lists beside this file into a virtual environment: venv.sh FOLDER LIST...
# The environment keeps a copy of each list, so that an unchanged one costs nothing.
set -eu

venv=$1
shift

if [ ! -x "$venv/bin/pip" ]; then
    echo "set-up: creating a Python environment in $venv" >&2
    python3 -m venv "$venv"
fi

for name; do
    list=$(dirname "$0")/$name.pip
    if cmp -s "$list" "$venv/$name.pip"; then
        continue
    fi

    case $name in
    *-alone) dependencies=--no-deps ;;
    *) dependencies= ;;
    esac

    echo "set-up: installing into $venv: $(sed 's/#.*//' "$list" | xargs)" >&2
    "$venv/bin/python" -m pip install --quiet --disable-pip-version-check $dependencies -r "$list"
    cp "$list" "$venv/$name.pip"
done
