// Makes sure that nothing which a job started outlives it.

#ifndef TILEWIRE_RUNTIME_RUN_DESCENDANTS_H
#define TILEWIRE_RUNTIME_RUN_DESCENDANTS_H

namespace tilewire::run {

// From now on a descendant whose parent dies becomes this process's child, even if it has left
// the session.
void adoptOrphans();

// Kills and reaps children until none is left. After adoptOrphans() that is every descendant.
void killDescendants();

} // namespace tilewire::run

#endif // TILEWIRE_RUNTIME_RUN_DESCENDANTS_H
