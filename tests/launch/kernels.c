// Hand-written kernels, so that the launcher is tested apart from the compiler.

#include "abi/kernel_abi.h"

#include <string.h>

#define KERNEL(name, flags)                                                                        \
  static void name(const uint64_t *arguments, const struct TilewireProgram *program);              \
  const struct TilewireKernel name##_kernel = {TILEWIRE_KERNEL_ABI_VERSION, flags, 0, #name,       \
                                               name};                                              \
  static void name(const uint64_t *arguments, const struct TilewireProgram *program)

// (out, count, ...): copies the slots of the remaining arguments.
KERNEL(copy_slots, 0) { memcpy((void *)arguments[0], arguments + 2, arguments[1] * 8); }

// (flag): sets the flag to 1, then waits for it to become 2.
KERNEL(await_flag, TILEWIRE_KERNEL_WAITS) {
  int32_t *flag = (int32_t *)arguments[0];
  int32_t unset = 0;
  __atomic_compare_exchange_n(flag, &unset, 1, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  while (__atomic_load_n(flag, __ATOMIC_RELAXED) != 2)
    tilewire_program_yield();
}

KERNEL(fail_third, 0) {
  if (program->id[0] == 2)
    tilewire_program_fail("k.py:4: out of range");
}
