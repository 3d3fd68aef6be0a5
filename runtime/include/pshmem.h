/* OpenSHMEM's profiling interface. A tool defines shmem_x, and calls the library as pshmem_x. */

#ifndef TILEWIRE_PSHMEM_H
#define TILEWIRE_PSHMEM_H

#include <shmem.h>

#ifdef __cplusplus
extern "C" {
#endif
#pragma GCC visibility push(default)

#define TILEWIRE_SHMEM(name) pshmem##name
#include <tilewire/shmem_functions.h>

#pragma GCC visibility pop
#ifdef __cplusplus
}
#endif

#endif /* TILEWIRE_PSHMEM_H */
