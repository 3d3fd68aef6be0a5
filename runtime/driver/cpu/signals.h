// The signals that a thread takes while it runs a kernel.
//
// A memory fault is reported with its kernel and program, and then takes its usual course.
//
// A tick comes after each 100 ms of processor time, and lets a launch notice an interrupt although
// compiled code never looks for one. Only launches that can be interrupted start ticks, and the
// first tick outside a launch is the last.

#ifndef TILEWIRE_RUNTIME_DRIVER_CPU_SIGNALS_H
#define TILEWIRE_RUNTIME_DRIVER_CPU_SIGNALS_H

#include <cstddef>
#include <pthread.h>
#include <span>

namespace tilewire {

class ProgramRunner;

// Makes the calling thread's signals concern `runner`, which is null when the thread leaves it.
void directSignalsTo(ProgramRunner *runner) noexcept;

// Gives a tick to a thread that is in a launch. A signal handler may call this.
void sendTick(pthread_t thread);

// The memory mapping that holds a function, or nothing if the system does not tell.
std::span<const std::byte> mappingOf(const void *function);

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_DRIVER_CPU_SIGNALS_H
