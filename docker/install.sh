#!/usr/bin/env bash
# Installs videoprose into an image, at the tested versions, with PyTorch built for `cpu` or for `cuda`.
set -euo pipefail
cd "$(dirname "$0")/.."

if [[ "$1" == cpu ]]; then
  pip install --index-url https://download.pytorch.org/whl/cpu --no-deps -c requirements.txt torch torchvision
  pip install -c requirements.txt ".[all]"
else
  pip install -c requirements.txt ".[all,cuda]"
fi
python -P -m spacy download en_core_web_sm
if [[ "${WITH_DECORD:-yes}" == no ]]; then
  pip uninstall -y decord
fi
