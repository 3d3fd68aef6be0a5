#!/usr/bin/env bash
# Runs every linter, and fails if any of them does. It needs a configured build/.
set -uo pipefail
cd "$(dirname "$0")/.." || exit

sources() {
  git ls-files -z --cached --others --exclude-standard -- "$@"
}

status=0
sources '*.c' '*.cpp' '*.h' | xargs -0 clang-format --dry-run --Werror || status=1
sources '*.sh' .ci/run | xargs -0 shellcheck || status=1
ruff format --check --quiet || status=1
ruff check --quiet || status=1
mypy --no-error-summary || status=1
sources '*.c' '*.cpp' | xargs -0 -n 1 -P "$(nproc)" clang-tidy -p build --quiet || status=1
exit $status
