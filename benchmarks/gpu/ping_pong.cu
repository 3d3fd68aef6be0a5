// The quickest signal that a GPU has: a release store, and a loop of acquire loads.

#include <cuda/atomic>

using Flag = cuda::atomic_ref<unsigned long long, cuda::thread_scope_system>;

extern "C" __global__ void ping_pong(unsigned long long *mine, unsigned long long *theirs,
                                     int rounds, int starts) {
  for (unsigned long long round = 1; round <= rounds; ++round) {
    if (starts)
      Flag(*theirs).store(round, cuda::memory_order_release);
    // A few seconds, so that a missing partner cannot hang the GPU.
    for (int polls = 0; Flag(*mine).load(cuda::memory_order_acquire) < round;) {
      if (++polls == 10'000'000)
        return;
    }
    if (!starts)
      Flag(*theirs).store(round, cuda::memory_order_release);
  }
}
