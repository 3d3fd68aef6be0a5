# The benchmarks compile these files as they run. The targets here are never built: they give the
# files entries in compile_commands.json, for editors and clang-tidy.
add_library(tilewire_peak_sources OBJECT EXCLUDE_FROM_ALL compute/peaks.c)
add_library(tilewire_rvv_sources OBJECT EXCLUDE_FROM_ALL rvv/driver.c rvv/intrinsics.c rvv/plain.c)
target_compile_options(tilewire_rvv_sources PRIVATE --target=riscv64-linux-gnu -march=rv64gcv)
