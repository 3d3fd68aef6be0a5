// Which PE a host call or a launch means: the calling thread's own, or else the process's first.

#ifndef TILEWIRE_RUNTIME_PE_CURRENT_H
#define TILEWIRE_RUNTIME_PE_CURRENT_H

#include "runtime/pe/pe.h"

namespace tilewire {

// Joins the job that the environment describes, unless there is a current PE already.
Pe &initialize(size_t heapBytes = 0);

// Joins as a new PE, which becomes the calling thread's own. A thread that has joined already keeps
// its PE if the numbers are the same, and otherwise gets an error.
Pe &initialize(const Identity &identity, const Settings &settings);

// Finalizes and forgets the current PE, if there is one. No other thread may be using it.
void finalize();

// Makes a PE the calling thread's own, for a thread that works for it.
void actFor(Pe &pe);

// Null before init and after finalize.
Pe *currentPe();

// Throws an error that names `function` if there is none.
Pe &requirePe(const char *function);

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_PE_CURRENT_H
