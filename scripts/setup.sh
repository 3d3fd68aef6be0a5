#!/usr/bin/env bash
# setup.sh base|develop
# Installs what is missing of a group, builds, and leaves the package editable in .venv.
set -euo pipefail
cd "$(dirname "$0")/.."
group=$1

scripts/install-system.sh "$group"
# shellcheck source=/dev/null
source .deps/env.sh

# uv is far quicker, but does not read pip's settings.
install_python() {
  uv pip install -q --compile-bytecode --python .venv/bin/python "$@" ||
    .venv/bin/python -m pip install -q "$@"
}

if [[ ! .venv/$group.installed -nt pyproject.toml ]]; then
  if [[ ! -x .venv/bin/uv ]]; then
    python3 -c 'import sys; sys.exit(sys.version_info < (3, 11) and "error: needs Python 3.11")'
    python3 -m venv .venv
    .venv/bin/python -m pip install -q 'pip>=25.1' uv
  fi
  echo "Installing into .venv: the group \`$group\` of pyproject.toml"
  install_python --group "$group"
  # The build below puts the compiled parts into python/.
  install_python --no-build-isolation --no-deps --config-settings wheel.cmake=false \
    --config-settings wheel.py-api=py3 -e .
  if [[ $group == develop ]]; then
    echo "Installing into .venv: the names mori, shmem and triton_dist"
    install_python --no-build-isolation --no-deps -e python/compat
    echo "Installing into .deps/oldest-triton: the group \`oldest-triton\`"
    install_python --no-deps --upgrade --target .deps/oldest-triton --group oldest-triton
  fi
  touch ".venv/$group.installed"
fi

settings=()
[[ $group == develop ]] && settings+=(-DTILEWIRE_BUILD_TESTS=ON)
LDFLAGS=-fuse-ld=lld cmake -B build -G Ninja --log-level=WARNING -DCMAKE_BUILD_TYPE=Release \
  -DCMAKE_{C,CXX}_COMPILER_LAUNCHER=ccache -DPython_EXECUTABLE="$PWD/.venv/bin/python" \
  "${settings[@]}"
cmake --build build
cmake --install build --prefix python >/dev/null
