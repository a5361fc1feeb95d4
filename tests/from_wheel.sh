#!/usr/bin/env bash
# Builds the wheel from a checkout that has no links, as a zip download has none, and runs the main job from it.
set -euo pipefail
cd "$(dirname "$0")/.."

work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
git -c core.symlinks=false checkout-index --all --prefix="$work/source/"
python -m build --outdir "$work/dist" "$work/source" > "$work/build.log" 2>&1 || { cat "$work/build.log"; exit 1; }
diff <(git ls-files grader mutator seeds | sed 's#^#triton_mutate/#' | cat - <(git ls-files 'triton_mutate/*.*') | sort) \
    <(python -m zipfile -l "$work"/dist/*.whl | grep -o '^triton_mutate/[^ ]*' | sort)

# The new environment borrows the libraries of this one, but not its editable install.
python -m venv "$work/venv"
libraries='import sysconfig; print(sysconfig.get_path("purelib"))'
python -c "$libraries" > "$("$work/venv/bin/python" -c "$libraries")/libraries.pth"
"$work/venv/bin/pip" install -q --no-deps --ignore-installed "$work"/dist/*.whl
rm -rf "$work/source"
cd "$work"
unset PYTHONPATH
venv/bin/python -c 'import sys, triton_mutate.grader as grader; sys.exit(not grader.__file__.startswith(sys.prefix))'
venv/bin/mutate generate --op matmul_2d --count 2 --device cpu --task debug > /dev/null
exercise=$(find mutants -name fix.py | head -n 1)
status=0
venv/bin/grade "$exercise" --device cpu > /dev/null || status=$?
[[ $status == 1 ]]
venv/bin/mutate solution "$exercise" --source > solution.py
venv/bin/grade solution.py --device cpu
