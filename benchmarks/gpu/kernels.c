// Three kernels on NVSHMEM's names, to link with either library.

#include <stddef.h>
#include <stdint.h>

enum { kSignalAdd = 10, kAtLeast = 5 };

int nvshmem_my_pe(void);
int nvshmem_n_pes(void);
void nvshmem_int_p(int *dest, int value, int pe);
void nvshmemx_putmem_signal_nbi_block(void *dest, const void *source, size_t bytes,
                                      uint64_t *address, uint64_t value, int op, int pe);
uint64_t nvshmem_signal_wait_until(uint64_t *address, int compare, uint64_t value);

#ifdef __NVPTX__

#define KERNEL __attribute__((device_kernel)) void

KERNEL ring_put(int *dest) {
  nvshmem_int_p(dest, nvshmem_my_pe(), (nvshmem_my_pe() + 1) % nvshmem_n_pes());
}

KERNEL put_with_signal(void *dest, const void *source, size_t bytes, uint64_t *signal) {
  const int next = (nvshmem_my_pe() + 1) % nvshmem_n_pes();
  nvshmemx_putmem_signal_nbi_block(dest, source, bytes, signal, 1, kSignalAdd, next);
  nvshmem_signal_wait_until(signal, kAtLeast, 1);
}

// Each block sends its part to every PE, waits for theirs, and adds them up.
KERNEL all_reduce(const float *values, float *inboxes, uint64_t *signals, float *total, int part) {
  const int pes = nvshmem_n_pes();
  const int block = __nvvm_read_ptx_sreg_ctaid_x();
  const size_t count = (size_t)part * __nvvm_read_ptx_sreg_nctaid_x();
  const size_t start = (size_t)part * block;
  for (int pe = 0; pe < pes; ++pe)
    nvshmemx_putmem_signal_nbi_block(inboxes + nvshmem_my_pe() * count + start, values + start,
                                     part * sizeof(float), signals + block, 1, kSignalAdd, pe);
  nvshmem_signal_wait_until(signals + block, kAtLeast, pes);
  for (int i = __nvvm_read_ptx_sreg_tid_x(); i < part; i += __nvvm_read_ptx_sreg_ntid_x()) {
    float sum = 0;
    for (int pe = 0; pe < pes; ++pe)
      sum += inboxes[pe * count + start + i];
    total[start + i] = sum;
  }
}

#endif
