// One PE's part of a trace, in the JSON format that Perfetto reads. A PE is a process there, and
// a lane is a thread: lane 0 is the host, and the others hold the programs that are live together.

#ifndef TILEWIRE_RUNTIME_DRIVER_CHECKED_TIMELINE_H
#define TILEWIRE_RUNTIME_DRIVER_CHECKED_TIMELINE_H

#include "runtime/driver/checked/words.h"

#include <string_view>

namespace tilewire::check {

class Timeline {
public:
  explicit Timeline(int pe);

  // The time in nanoseconds, or 0 if nothing is traced.
  [[nodiscard]] uint64_t now() const;

  // Adds a slice from `start` until now. `site` is a name, and perhaps " at " and a place.
  void slice(uint32_t lane, std::string_view site, uint64_t start, std::string_view detail = {});
  // Adds an arrow from a signal to the present moment of this lane.
  void arrow(const Writer &from, uint32_t lane);

  // Adds the events to the file, which is valid afterwards.
  void flush();

private:
  void begin(std::string_view phase, std::string_view name, int process, uint32_t lane,
             uint64_t instant);

  int pe;
  // The file, which already holds a timeline. It is empty if nothing is traced.
  std::string path;
  std::string events;
};

} // namespace tilewire::check

#endif // TILEWIRE_RUNTIME_DRIVER_CHECKED_TIMELINE_H
