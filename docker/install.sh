#!/bin/sh
# Installs osrank from the current folder into the virtual environment $1.
# TORCH_INDEX names a package index to take PyTorch from first.
set -eu
python3 -m venv "$1"
pip="$1/bin/pip install --no-cache-dir --constraint constraints.txt"
$pip torch ${TORCH_INDEX:+--extra-index-url "$TORCH_INDEX"}
$pip . psycopg2-binary
