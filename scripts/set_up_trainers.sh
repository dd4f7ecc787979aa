#!/usr/bin/env bash
# Makes .venv-tools/trainers, in which tests/trainers runs mindnlp 0.5 and mindone. What is there is left alone.
# They need MindSpore 2.7 and Python 3.10 or 3.11. mindnlp takes the place of torch, so torch must stay out.
set -euo pipefail
cd "$(dirname "$0")/.."
environment=.venv-tools/trainers
[ ! -f $environment/installed ] || exit 0

install() { $environment/bin/pip install --quiet --disable-pip-version-check --no-compile "$@"; }

.venv/bin/python -m venv $environment
install mindspore==2.7.0 "numpy<2" transformers==4.57.1 safetensors==0.6.2 diffusers==0.35.1 \
    datasets==3.6.0 pyarrow==20.0.0 "pandas<3" addict ftfy jinja2 ml-dtypes omegaconf sentencepiece \
    google-crc32c msgspec
install --no-deps mindnlp==0.5.1 mindone==0.5.0 accelerate==1.10.1 peft==0.17.1
touch $environment/installed
