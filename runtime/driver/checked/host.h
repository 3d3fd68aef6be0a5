// What a PE's host code tells the checker.

#ifndef TILEWIRE_RUNTIME_DRIVER_CHECKED_HOST_H
#define TILEWIRE_RUNTIME_DRIVER_CHECKED_HOST_H

#include "abi/check_abi.h"
#include "abi/state.h"
#include "runtime/driver/checked/options.h"
#include "runtime/driver/checked/tile.h"

#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>

namespace tilewire::check {

// In place of the device library's barrier. Every member must give the same `kind`.
void hostBarrier(const TilewireState &state, int team, std::string_view kind);

// Returns once `isOver` holds, which a thread that the checker does not see may bring about.
void hostAwait(const TilewireState &state, const std::string &what,
               const std::function<bool()> &isOver);

// A read or a write of an array. `name` is what a report calls it.
void hostAccess(const TilewireState &state, std::string_view name, uint64_t first,
                uint64_t elementBytes, std::span<Axis> axes, bool writes);

// These two do the operation as well.
void hostSignal(const TilewireState &state, std::string_view name,
                const TilewireCheckUpdate &update, int pe);
void hostWait(const TilewireState &state, std::string_view name, TilewireWait wait, size_t bytes);

// Follows a read of one aligned integer. It may be a flag, so this acquires.
void hostReadFlag(const TilewireState &state, uint64_t address, uint8_t bytes);
// Stores one, and releases. Does nothing and returns false unless it is symmetric memory.
bool hostWriteFlag(const TilewireState &state, uint64_t address, uint8_t bytes, uint64_t value);

} // namespace tilewire::check

#endif // TILEWIRE_RUNTIME_DRIVER_CHECKED_HOST_H
