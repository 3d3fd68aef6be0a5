// The environment variables that the runtime reads, and the settings of a job that they give.

#ifndef TILEWIRE_RUNTIME_BASE_SETTINGS_H
#define TILEWIRE_RUNTIME_BASE_SETTINGS_H

#include "runtime/base/network_settings.h"

#include "runtime/base/backoff.h"

#include <array>
#include <cstddef>
#include <cstdint>
#include <optional>

namespace tilewire {

// An empty variable counts as one that is not set.
struct Variable {
  enum Form : uint8_t {
    Text,
    Integer,
    PowerOfTwo,
    // Bytes, with an optional K, M, G or T.
    Size,
    // Its number is in nanoseconds.
    Seconds,
    // One of `choices`. Its number is the position among them.
    Choice,
  };

  // Null if it is not set.
  [[nodiscard]] const char *text() const;
  // Throws an error that says what was expected, if the text does not have the form.
  [[nodiscard]] std::optional<uint64_t> number() const;
  // True even if it is empty.
  [[nodiscard]] bool exists() const;

  // The first of these that is set counts. The later ones are other libraries' names for it.
  std::array<const char *, 5> names;
  Form form = Text;
  uint64_t least = 0, most = UINT64_MAX;
  std::array<const char *, 4> choices{};
};

namespace env {

using enum Variable::Form;

// clang-format off
inline constexpr Variable
    kNumThreads{{"TILEWIRE_NUM_THREADS"}, Integer, 1, 4096},
    kHeapSize{{"TILEWIRE_HEAP_SIZE", "SHMEM_SYMMETRIC_SIZE", "MORI_SHMEM_HEAP_SIZE",
               "NVSHMEM_SYMMETRIC_SIZE", "SMA_SYMMETRIC_SIZE"}, Size},
    kTimeout{{"TILEWIRE_TIMEOUT"}, Seconds},
    kMulticast{.names = {"TILEWIRE_MULTICAST"}, .form = Choice, .choices = {"off", "on"}},

    kTransport{.names = {"TILEWIRE_TRANSPORT"}, .form = Choice,
               .choices = {"auto", "p2p", "network"}},
    kDisableP2p{{"MORI_DISABLE_P2P"}},
    kNetworkPath{.names = {"TILEWIRE_NETWORK_PATH"}, .form = Choice,
                 .choices = {"auto", "proxy", "direct", "cautious"}},
    kNetworkInterface{{"TILEWIRE_NETWORK_INTERFACE"}},
    kNetworkQueues{{"TILEWIRE_NETWORK_QUEUES", "MORI_NUM_QP_PER_PE"}, Integer, 1, 64},
    kNetworkDepth{{"TILEWIRE_NETWORK_DEPTH"}, PowerOfTwo, 4, 8192},

    // `tilewire run` sets these from its options.
    kCheck{{"TILEWIRE_CHECK"}},
    kCheckSeed{{"TILEWIRE_CHECK_SEED"}, Integer},
    kCheckTrace{{"TILEWIRE_CHECK_TRACE"}},
    kRunDeadline{{"TILEWIRE_RUN_DEADLINE"}, Integer},
    kRunSupervisor{{"TILEWIRE_RUN_SUPERVISOR"}, Integer, 1, INT32_MAX},

    // OpenSHMEM specifies these.
    kShmemVersion{{"SHMEM_VERSION", "SMA_VERSION"}},
    kShmemInfo{{"SHMEM_INFO", "SMA_INFO"}},
    kShmemDebug{{"SHMEM_DEBUG", "SMA_DEBUG"}};
// clang-format on

} // namespace env

struct Settings {
  // What each PE can allocate. Zero shares the machine's memory among its PEs.
  size_t heapBytes = 0;
  // The longest that one wait may last, in nanoseconds.
  uint64_t timeout = 1800 * kSecond;
  // When `tilewire run --timeout` ends the job, on monotonicNanoseconds().
  uint64_t deadline = UINT64_MAX;
  // The process of `tilewire run`, or 0.
  int supervisor = 0;
  // Whether a heap on GPUs has a multicast mapping too.
  bool multicast = false;
  NetworkSettings network;

  // A heap size other than 0 takes the place of the environment's.
  static Settings fromEnvironment(size_t heapBytes = 0);
};

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_BASE_SETTINGS_H
