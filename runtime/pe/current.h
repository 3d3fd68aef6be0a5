// Which PE a host call or a launch means: the calling thread's own, or else the process's first.

#ifndef TILEWIRE_RUNTIME_PE_CURRENT_H
#define TILEWIRE_RUNTIME_PE_CURRENT_H

#include "runtime/pe/pe.h"

namespace tilewire {

// Joins as a new PE, which `attach` completes and which becomes the calling thread's own. A thread
// that has joined already keeps its PE if the numbers are the same, and otherwise gets an error.
Pe &joinJob(const Identity &identity, const Settings &settings, void (*attach)(Pe &));

// Finalizes and forgets the current PE, if there is one. No other thread may be using it.
void finalize();

// Makes a PE the calling thread's own, for a thread that works for it.
void actFor(Pe &pe);

// Null before init and after finalize.
Pe *currentPe();

// Throws an error that names `function` if there is none.
Pe &requirePe(const char *function);

// The state that a kernel on the CPU sees, or null outside a job. A call counts as progress.
TilewireState *stateForLaunch();

// Why a kernel on this PE should stop polling, such as a dead peer or a passed deadline, or else an
// empty string. `state` may be null.
std::string jobFailure(const TilewireState *state);

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_PE_CURRENT_H
