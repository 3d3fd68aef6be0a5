// The Mosaic GPU dialect and its compiler, for clients with no Python. Link with
// libtilewire_mosaic_compiler. <tilewire/mosaic.h> runs what it returns.

#ifndef TILEWIRE_MOSAIC_COMPILER_H
#define TILEWIRE_MOSAIC_COMPILER_H

#include <stddef.h>

#ifdef __cplusplus
extern "C" {
#endif

struct MlirDialectRegistry;

#pragma GCC visibility push(default)

// Adds the dialect to a registry of MLIR 22's C API, from the same libMLIR as this library's.
void tilewire_mosaic_register_dialect(struct MlirDialectRegistry registry);

// Parses and verifies a module, and compiles it for `target`, such as "cpu" or "sm_90a". `name` is
// the text's file name in errors. Returns 0 and sets `*output` to a program, or else returns 1 and
// sets it to the errors. Either is text, which the caller passes to free(). Any thread may call
// this.
int tilewire_mosaic_compile(const char *text, size_t bytes, const char *name, const char *target,
                            char **output);

#pragma GCC visibility pop

#ifdef __cplusplus
}
#endif

#endif // TILEWIRE_MOSAIC_COMPILER_H
