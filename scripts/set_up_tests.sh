#!/usr/bin/env bash
# Installs, side by side, what the tests and benchmarks need beyond .venv. What is there already is left alone.
# A part that fails stops no other: it gets a line in .venv-tools/missing.txt, which `make test` ends with.
set -u
cd "$(dirname "$0")/.." || exit
tools=.venv-tools

has() { type -P "$1" >/dev/null; }

has_chromium() { has chromium || has chromium-browser || has google-chrome; }
has_firefox() { has firefox-esr || has firefox; }
has_fashion_mnist() { [ -d /usr/share/datasets/fashion-mnist ]; }
has_s3() { has weed || [ -x $tools/s3/bin/weed ]; }
has_peers() { [ -f .venv-peers/installed ] && [ -x .venv-peers/bin/tensorboard ]; }

install_debian_packages() {
    local packages=() apt=(env DEBIAN_FRONTEND=noninteractive apt-get -qq -o DPkg::Lock::Timeout=120)
    has_chromium || packages+=(chromium)
    has_firefox || packages+=(firefox-esr)
    for program in git strace gcc; do has $program || packages+=($program); done
    has_fashion_mnist || packages+=(dataset-fashion-mnist)
    [ ${#packages[@]} != 0 ] && has apt-get || return 0
    [ $EUID = 0 ] || apt=(sudo --non-interactive "${apt[@]}")
    echo "Installing ${packages[*]} with apt-get" >&3
    "${apt[@]}" update
    # One by one, since a distribution may lack one of them.
    for package in "${packages[@]}"; do "${apt[@]}" install -y --no-install-recommends "$package"; done
}

install_s3() {
    has_s3 && return
    for conda in micromamba mamba conda; do
        has $conda || continue
        echo "Installing SeaweedFS in $tools/s3" >&3
        $conda create -q -y -p "$PWD/$tools/s3" --override-channels -c conda-forge seaweedfs && return
    done
}

# The servers have an environment of their own, since they need other versions of protobuf and numpy.
install_peers() {
    has_peers && return
    echo "Installing MLflow, TensorBoard and the AWS CLI in .venv-peers" >&3
    .venv/bin/python -m venv .venv-peers &&
        .venv-peers/bin/pip install --quiet --no-compile mlflow tensorboard awscli &&
        touch .venv-peers/installed
}

install_mindinsight() {
    LINEAGE_CACHE_DIR='' .venv/bin/python -c \
        "from lineage.viewing.installation import mindinsight_python as install; install(progress=print)"
}

missing() { echo "Could not set up $1, so its tests did not run: $2."; }

mkdir -p $tools
exec 3>&1
install_debian_packages >$tools/apt.log 2>&1 &
install_s3 >$tools/s3.log 2>&1 &
install_peers >$tools/peers.log 2>&1 &
scripts/set_up_trainers.sh >$tools/trainers.log 2>&1 &
install_mindinsight >$tools/mindinsight.log 2>&1
mindinsight=$?
wait

{
    has_chromium || missing Chromium "install it, as with \`sudo apt-get install chromium\`"
    has_firefox || missing Firefox "install it, as with \`sudo apt-get install firefox-esr\`"
    for program in git strace gcc; do
        has $program || missing $program "install it, as with \`sudo apt-get install $program\`"
    done
    has_fashion_mnist || missing Fashion-MNIST "on Debian, run \`sudo apt-get install dataset-fashion-mnist\`"
    has_s3 || missing "the S3 server" "put micromamba, conda or SeaweedFS's weed on PATH, or see $tools/s3.log"
    has_peers || missing "the environment of MLflow and TensorBoard" "see $tools/peers.log"
    [ -f $tools/trainers/installed ] || missing "mindnlp and mindone" "see $tools/trainers.log"
    [ $mindinsight = 0 ] || missing MindInsight "see $tools/mindinsight.log"
} >$tools/missing.txt
