// One program that checks the OpenSHMEM API on any number of PEs.

#ifndef TILEWIRE_RUNTIME_SHMEM_TEST_CHECK_H
#define TILEWIRE_RUNTIME_SHMEM_TEST_CHECK_H

#include <shmem.h>

// This PE, their number, and its neighbours in a ring.
extern int me, pes, left, right;

void check(int holds, const char *file, int line, const char *function, const char *condition);
#define CHECK(condition) check(condition, __FILE__, __LINE__, __func__, #condition)

// The specification's families of types, listed apart from the library's own table.
// clang-format off
#define BITWISE_AMO_TYPES(X, a)                                                                    \
  X(unsigned, _uint, a) X(unsigned long, _ulong, a) X(unsigned long long, _ulonglong, a)           \
  X(int32_t, _int32, a) X(int64_t, _int64, a) X(uint32_t, _uint32, a) X(uint64_t, _uint64, a)
#define AMO_TYPES(X, a)                                                                            \
  BITWISE_AMO_TYPES(X, a) X(int, _int, a) X(long, _long, a) X(long long, _longlong, a)             \
  X(size_t, _size, a) X(ptrdiff_t, _ptrdiff, a)
#define EXTENDED_AMO_TYPES(X, a) AMO_TYPES(X, a) X(float, _float, a) X(double, _double, a)
#define WAIT_TYPES(X, a) AMO_TYPES(X, a) X(short, _short, a) X(unsigned short, _ushort, a)
#define NARROW_BITWISE_TYPES(X, a)                                                                 \
  X(unsigned char, _uchar, a) X(unsigned short, _ushort, a) X(int8_t, _int8, a)                    \
  X(int16_t, _int16, a) X(uint8_t, _uint8, a) X(uint16_t, _uint16, a)
#define BITWISE_REDUCE_TYPES(X, a)                                                                 \
  BITWISE_AMO_TYPES(X, a) NARROW_BITWISE_TYPES(X, a) X(size_t, _size, a)
#define RMA_TYPES(X, a)                                                                            \
  EXTENDED_AMO_TYPES(X, a) NARROW_BITWISE_TYPES(X, a) X(long double, _longdouble, a)               \
  X(char, _char, a) X(signed char, _schar, a) X(short, _short, a)
#define ARITHMETIC_REDUCE_TYPES(X, a)                                                              \
  RMA_TYPES(X, a) X(float _Complex, _complexf, a) X(double _Complex, _complexd, a)
// clang-format on

// With one of those lists, calls the function `prefix` of each type.
#define CALL(T, N, prefix) prefix##N();

void checkAtomics(void);
void checkCollectives(void);
void checkMemory(void);
void checkRma(void);
void checkTeams(void);
void checkWaits(void);

#endif // TILEWIRE_RUNTIME_SHMEM_TEST_CHECK_H
