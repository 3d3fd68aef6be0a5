#!/usr/bin/env bash
# build.sh ring.c|ring.ll|ring.mlir OUTPUT
# Builds a program from a kernel and the device library, with LLVM 22's tools and no Triton.
set -euo pipefail
kernel=$1
output=$2

bitcode=$(python -c 'import tilewire; print(tilewire.find_bitcode())')
lib=$(dirname "$bitcode")

to_llvm() {
  case $kernel in
    *.c) clang -O2 -S -emit-llvm -I"$lib/../include" "$kernel" -o - ;;
    *.mlir) mlir-opt --convert-to-llvm "$kernel" | mlir-translate --mlir-to-llvmir ;;
    *) cat "$kernel" ;;
  esac
}

to_llvm | llvm-link --suppress-warnings --only-needed - "$bitcode" -o "$output.bc"
clang -O2 -I"$lib/../include" "$(dirname "$0")/host.c" "$output.bc" -o "$output" \
  -L"$lib" -Wl,-rpath,"$lib" -ltilewire_shmem -ltilewire
