// Passes on the PEs' output in whole lines, so that two PEs never share one.

#ifndef TILEWIRE_RUNTIME_RUN_OUTPUT_RELAY_H
#define TILEWIRE_RUNTIME_RUN_OUTPUT_RELAY_H

#include "runtime/base/file.h"

#include <cstdint>
#include <thread>
#include <vector>

namespace tilewire::run {

// It has its own thread, so that a reader that stalls cannot delay the end of a job.
class OutputRelay {
public:
  // Returns the writing end of a new pipe that leads to `destination`. Only before start().
  File open(int destination);
  void start();

  // Waits until every pipe is closed and emptied.
  void finish();
  ~OutputRelay() { finish(); }

private:
  struct Stream {
    File pipe;
    int destination;
    std::string pending;
    uint64_t lastRead = 0;

    void read();
    void flush(size_t bytes);
  };

  void run();

  std::vector<Stream> streams;
  std::thread thread;
};

} // namespace tilewire::run

#endif // TILEWIRE_RUNTIME_RUN_OUTPUT_RELAY_H
