#!/usr/bin/env bash
# Builds ring.cu into the current folder: `build.sh [ARCHITECTURE]`. Clang does it, since nvcc cannot
# link bitcode.
set -euo pipefail

cuda=${CUDA_HOME:-/usr/local/cuda}
bitcode=$(python -c 'import tilewire; print(tilewire.find_bitcode("sm_90a"))')
lib=$(dirname "$bitcode")
architecture=${1:-sm_90}

compile() {
  clang++-22 -O2 "$(dirname "$0")/ring.cu" --cuda-path="$cuda" --cuda-gpu-arch="$architecture" \
    -Wno-unknown-cuda-version -I"$lib/../include" -I"$cuda/include/cccl" "$@"
}

# The library is linked into the device's half alone, and inlines there.
compile --cuda-device-only -Xclang -mlink-builtin-bitcode -Xclang "$bitcode" -c -o ring.cubin
"$cuda/bin/fatbinary" --create=ring.fatbin --image3="kind=elf,sm=${architecture#sm_},file=ring.cubin"
compile --cuda-host-only -Xclang -fcuda-include-gpubinary -Xclang ring.fatbin -o ring \
  -L"$lib" -Wl,-rpath,"$lib" -ltilewire -L"$cuda/lib64" -L"$cuda/lib64/stubs" -lcudart_static -lcuda
