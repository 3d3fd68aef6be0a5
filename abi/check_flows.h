// How an executor that schedules its own threads, such as Mosaic GPU's, uses the checker.
//
// A flow is a strand whose accesses are in order: a warpgroup, or one asynchronous operation. An
// object that only passes order on, such as the phase of a barrier, is a flow with no accesses.
// Flow 0 is the caller: the running program of a launch, or else the host.

#ifndef TILEWIRE_ABI_CHECK_FLOWS_H
#define TILEWIRE_ABI_CHECK_FLOWS_H

#include "abi/check_abi.h"

#ifdef __cplusplus
extern "C" {
#endif

struct TilewireFlow;

// The stride is in bytes.
struct TilewireFlowAxis {
  int64_t count, stride;
};

// A box of `rank` axes, whose elements have `bytes` each.
struct TilewireFlowAccess {
  // "async_load at kernel.py:12".
  const char *site;
  // What a report calls the memory, such as "shared memory", and where that starts. May be null.
  const char *memory;
  const void *base;
  const void *first;
  uint64_t bytes;
  const struct TilewireFlowAxis *axes;
  uint32_t rank;
  // TILEWIRE_CHECK_READS or _WRITES. With _ATOMIC, a reduction, which races with no other.
  uint32_t flags;
};

#pragma GCC visibility push(default)

// Whether this is a checked job. If not, none of the others may be called.
int32_t tilewire_flows_are_checked(void);

// A flow that follows all that `parent` has done. A report gives `name`, such as "warpgroup 1".
struct TilewireFlow *tilewire_flow_start(struct TilewireFlow *parent, const char *name);
// All that `from` has done, or follows, comes before what `to` does from now on.
void tilewire_flow_order(struct TilewireFlow *from, struct TilewireFlow *to);
// Frees a flow, and orders nothing. The end of a launch follows all its flows.
void tilewire_flow_end(struct TilewireFlow *flow);

// Reports a race, or an access outside a symmetric allocation. The caller moves the data. An
// asynchronous operation should tell of its accesses when it is issued, under a flow of its own.
void tilewire_flow_access(struct TilewireFlow *flow, const struct TilewireFlowAccess *access);
// Carries out an atomic on a flag, which may be another PE's, and returns the old value. `flags`
// has TILEWIRE_CHECK_ACQUIRES, _RELEASES and _SYSTEM.
uint64_t tilewire_flow_atomic(struct TilewireFlow *flow, const char *site,
                              const struct TilewireCheckUpdate *update, uint32_t flags);
// Comes before memory that is not symmetric is freed, or used for something else.
void tilewire_flow_forget(const void *first, uint64_t bytes);

// Says what a flow waits for, as in "waits for phase 1, with 128 bytes still to come". The next
// tilewire_flows_idle uses it.
void tilewire_flow_waits(struct TilewireFlow *flow, const char *site, const char *detail);
// In place of tilewire_program_yield, when every flow of the program has polled in vain. Reports a
// deadlock once no program or PE can go on. Outside a launch it does so at once.
void tilewire_flows_idle(void);

// Reports a fault that the executor has found, such as "wrong byte count", and ends the job.
__attribute__((noreturn)) void tilewire_flow_report(struct TilewireFlow *flow, const char *kind,
                                                    const char *site, const char *detail);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif // TILEWIRE_ABI_CHECK_FLOWS_H
