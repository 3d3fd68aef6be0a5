#ifndef TILEWIRE_RUNTIME_SHMEM_WORD_H
#define TILEWIRE_RUNTIME_SHMEM_WORD_H

#include <cstdint>
#include <type_traits>

namespace tilewire::shmem {

// The unsigned integer as wide as T, so that all types of one width share their code.
template <class T>
using Word =
    std::conditional_t<sizeof(T) == 1, uint8_t,
                       std::conditional_t<sizeof(T) == 2, uint16_t,
                                          std::conditional_t<sizeof(T) == 4, uint32_t, uint64_t>>>;

template <class T>
Word<T> *wordAt(const T *address) {
  static_assert(sizeof(T) == sizeof(Word<T>));
  return reinterpret_cast<Word<T> *>(const_cast<T *>(address));
}

} // namespace tilewire::shmem

#endif // TILEWIRE_RUNTIME_SHMEM_WORD_H
