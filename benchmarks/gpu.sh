#!/usr/bin/env bash
# Every test and benchmark that needs a GPU. Arguments go to gpu_grading.py, such as the path of KernelBench.
# With no GPU it is a rehearsal: the GPU tests are skipped, and the language tests run on the simulator.
set -euo pipefail
cd "$(dirname "$0")/.."

python -m pytest -q -m gpu -n auto --maxprocesses 8 --dist load
if ! python -c 'import sys, torch; sys.exit(not torch.cuda.is_available())'; then
    exec python -m pytest -q --simulate-triton tests/language
fi
exercises=$(mktemp -d)
trap 'rm -rf "$exercises"' EXIT
mutate generate --all --device cpu --out "$exercises" > /dev/null
python benchmarks/hardware_check.py seeds
python benchmarks/hardware_check.py exercises "$exercises"
python benchmarks/seed_speed.py
python benchmarks/timing_noise.py
python benchmarks/estimates.py time "$exercises/timed.xz" --seed 2 --versions 3 --styled 2
python benchmarks/estimates.py errors "$exercises/timed.xz" --card grader/estimate/h100.json
python benchmarks/gpu_grading.py --detection "$@"
