#!/usr/bin/env bash
# Create .venv and install seqtab with its development tools.
set -euo pipefail
cd "$(dirname "$0")/.."

[ -x .venv/bin/python ] || "${PYTHON:-python3}" -m venv .venv
pip() { .venv/bin/python -m pip --disable-pip-version-check --quiet "$@"; }

echo "Installing into .venv"
# On Linux the default torch brings gigabytes of CUDA libraries.
if [ "$(uname)" = Linux ] && ! nvidia-smi -L >/dev/null 2>&1 && ! pip show torch 2>/dev/null; then
  torch="torch==2.13.0+cpu"
  pip install "$torch" 2>/dev/null ||
    pip install "$torch" --index-url https://download.pytorch.org/whl/cpu
fi
pip install --editable ".[dev]"
