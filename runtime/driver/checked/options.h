// What `tilewire run` asks of the checker, through the environment.

#ifndef TILEWIRE_RUNTIME_DRIVER_CHECKED_OPTIONS_H
#define TILEWIRE_RUNTIME_DRIVER_CHECKED_OPTIONS_H

#include <cstdint>
#include <optional>
#include <string>

namespace tilewire::check {

struct Options {
  std::optional<uint64_t> seed;
  // A file that already holds a timeline, to which events are added.
  std::string trace;
};

// Read when the runtime is loaded.
extern const bool isEnabled;

const Options &options();

} // namespace tilewire::check

#endif // TILEWIRE_RUNTIME_DRIVER_CHECKED_OPTIONS_H
