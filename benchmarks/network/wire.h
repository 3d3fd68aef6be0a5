// What measure.c needs from a library: two processes, each with an inbox that the other can fill.

#ifndef TILEWIRE_BENCHMARKS_NETWORK_WIRE_H
#define TILEWIRE_BENCHMARKS_NETWORK_WIRE_H

#include <stddef.h>

enum { kInboxBytes = 4 << 20 };

// Gives this process's number, 0 or 1.
int wireOpen(char **inbox, char **outbox);
void wireClose(void);

// Eight bytes each way. `value` grows with each call.
void wireSend(long value);
void wireAwait(long value);

// Both call it. Process 0 sends the start of its outbox `count` times, and returns once all of that
// is in the other's inbox. Process 1 may return at once.
void wireStream(size_t bytes, int count);

#endif // TILEWIRE_BENCHMARKS_NETWORK_WIRE_H
