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

// (flag, first): programs from `first` on set the flag to 1, then compute until it becomes 2.
static void compute(const uint64_t *arguments, const struct TilewireProgram *program) {
  int32_t *flag = (int32_t *)arguments[0];
  if ((uint64_t)program->id[0] < arguments[1])
    return;
  int32_t unset = 0;
  __atomic_compare_exchange_n(flag, &unset, 1, 0, __ATOMIC_RELAXED, __ATOMIC_RELAXED);
  while (__atomic_load_n(flag, __ATOMIC_RELAXED) != 2) {
  }
}
KERNEL(long_program, 0) { compute(arguments, program); }
KERNEL(long_fiber, TILEWIRE_KERNEL_WAITS) { compute(arguments, program); }

// (flag, unused): sets the flag to 1.
KERNEL(short_program, 0) { __atomic_store_n((int32_t *)arguments[0], 1, __ATOMIC_RELAXED); }

static int recurse(const volatile int *above) {
  volatile int here = *above;
  return here != 0 ? recurse(&here) + here : 0;
}

// (address): program 3 reads there, and overflows its stack unless it finds 0.
static void fault(const uint64_t *arguments, const struct TilewireProgram *program) {
  if (program->id[0] == 3)
    recurse((const int *)arguments[0]);
}
KERNEL(fault_program, 0) { fault(arguments, program); }
KERNEL(fault_fiber, TILEWIRE_KERNEL_WAITS) { fault(arguments, program); }

KERNEL(fail_third, 0) {
  if (program->id[0] == 2)
    tilewire_program_fail("k.py:4: out of range");
}
