#!/usr/bin/env bash
# Runs the tests on every supported Triton. With --brief, a few of them on the oldest and the newest.
# Each version goes to a folder of its own, ahead of the installed one, so that torch's pin on Triton does not get in the way.
set -euo pipefail
cd "$(dirname "$0")/.."

versions=(3.6.0 3.7.1 3.8.0 3.9.0)
if [[ ${1-} == --brief ]]; then
    versions=("${versions[0]}" "${versions[-1]}")
    set -- tests/language tests/kernels tests/debugger/test_tapes.py tests/grader/test_cheats.py
fi
for version in "${versions[@]}"; do
    folder=$PWD/.tritons/$version
    [[ -d $folder/triton ]] || python -m pip install -q --no-deps --target "$folder" "triton==$version"
    echo "Triton $version"
    PYTHONPATH=$folder python -m pytest -q -n auto "$@"
done
