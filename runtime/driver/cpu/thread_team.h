// The threads of a launch. They are the process's OpenMP pool wherever that is safe, since a second
// spinning pool would fight PyTorch's for the cores.

#ifndef TILEWIRE_RUNTIME_DRIVER_CPU_THREAD_TEAM_H
#define TILEWIRE_RUNTIME_DRIVER_CPU_THREAD_TEAM_H

namespace tilewire {

using TeamBody = void (*)(void *context, int member, int members) noexcept;

// The calling thread's OpenMP setting, or the number of usable cores where there is no OpenMP.
int defaultThreadCount();

// Calls `body` at once on up to `threads` threads, and returns when all have. The caller is
// member 0. Inside a parallel region it is the only member.
void runOnThreadTeam(int threads, TeamBody body, void *context);

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_DRIVER_CPU_THREAD_TEAM_H
