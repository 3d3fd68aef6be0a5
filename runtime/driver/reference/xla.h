// What a handler needs of XLA's foreign function interface. That stable C ABI is declared in
// xla.cpp, so that the runtime builds without XLA.

#ifndef TILEWIRE_RUNTIME_DRIVER_REFERENCE_XLA_H
#define TILEWIRE_RUNTIME_DRIVER_REFERENCE_XLA_H

#include <tilewire/mosaic.h>

#include <string_view>
#include <vector>

namespace tilewire::mosaic::xla {

struct CallFrame;

// The call's string attribute `program`.
std::string_view programOf(const CallFrame &frame);

// The operands and then the results. A kernel that takes fewer works in place: it has one parameter
// for an operand and the result that aliases it.
std::vector<TilewireMosaicArray> arraysOf(const CallFrame &frame, size_t parameters,
                                          bool isOpenEnded);

// Throws on a platform that has none.
void *streamOf(const CallFrame &frame);

// Answers one call of a handler, and turns an exception into XLA's error. `isCapturable` says that
// `execute` only queues work on the stream, so that XLA may make it part of a graph.
void *serve(void *opaque, void (*execute)(const CallFrame &), bool isCapturable);

} // namespace tilewire::mosaic::xla

#endif // TILEWIRE_RUNTIME_DRIVER_REFERENCE_XLA_H
