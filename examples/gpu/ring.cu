// Each PE sends a vector to the next one from inside a kernel, which then adds up what it was sent.
// build.sh compiles this. Run it with
//
//   tilewire run -n 4 ./ring

#include <cstdio>
#include <cstdlib>
#include <cuda.h>
#include <cuda_runtime.h>
#include <tilewire/device.h>
#include <tilewire/gpu.h>

constexpr int kBlocks = 8;
constexpr int kThreads = 256;
constexpr int kPart = 1000;

__global__ void pass_round(int *inbox, uint64_t *arrived, unsigned long long *total) {
  __shared__ int part[kPart];
  const int me = tilewire_my_pe();
  for (int i = threadIdx.x; i < kPart; i += kThreads)
    part[i] = me + i;

  // The whole block copies, from shared memory, and the signal follows the data.
  int *slot = inbox + blockIdx.x * kPart;
  tilewire_put_signal_uint64_block(slot, part, sizeof(part), arrived + blockIdx.x, 1,
                                   TILEWIRE_SIGNAL_SET, (me + 1) % tilewire_n_pes());
  tilewire_wait_until_uint64(arrived + blockIdx.x, TILEWIRE_CMP_EQ, 1);
  for (int i = threadIdx.x; i < kPart; i += kThreads)
    atomicAdd(total, slot[i]);
}

void require(bool holds, const char *error) {
  if (holds)
    return;
  std::fprintf(stderr, "ring: %s\n", error != nullptr ? error : tilewire_gpu_error());
  std::exit(1);
}

template <class T>
T *symmetric(size_t count) {
  void *memory = tilewire_gpu_malloc(count * sizeof(T));
  require(memory != nullptr, nullptr);
  return static_cast<T *>(memory);
}

int main() {
  require(tilewire_gpu_init("cuda") == 0, nullptr);
  const int me = tilewire_gpu_my_pe();
  const int previous = (me + tilewire_gpu_n_pes() - 1) % tilewire_gpu_n_pes();

  // The module that holds the kernel must be told which PE it is.
  cudaFunction_t function = nullptr;
  CUmodule module = nullptr;
  require(cudaGetFuncBySymbol(&function, reinterpret_cast<void *>(pass_round)) == cudaSuccess &&
              cuFuncGetModule(&module, function) == CUDA_SUCCESS,
          "cannot find the kernel's module");
  require(tilewire_gpu_init_module(module) == 0, nullptr);

  auto *inbox = symmetric<int>(kBlocks * kPart);
  auto *arrived = symmetric<uint64_t>(kBlocks);
  auto *total = symmetric<unsigned long long>(1);
  pass_round<<<kBlocks, kThreads>>>(inbox, arrived, total);
  require(cudaGetLastError() == cudaSuccess, "cannot launch the kernel");
  require(tilewire_gpu_barrier_all() == 0, nullptr);

  unsigned long long sum = 0;
  cudaMemcpy(&sum, total, sizeof(sum), cudaMemcpyDeviceToHost);
  require(sum == kBlocks * kPart * (2ULL * previous + kPart - 1) / 2, "the sum is wrong");
  std::printf("PE %d received the vector of PE %d\n", me, previous);
  require(tilewire_gpu_finalize() == 0, nullptr);
}
