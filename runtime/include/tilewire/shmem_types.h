/* The one list of OpenSHMEM's types. Every typed function's declaration, definition and C11 generic
 * form comes from it. Not for direct inclusion. */

#ifndef TILEWIRE_SHMEM_TYPES_H
#define TILEWIRE_SHMEM_TYPES_H

/* A row has a type, its part of a function's name, and a cell for each family of functions:
 * 0 where the family lacks the type, 2 where it has it, and 1 where it has it but a generic form
 * must leave it out, as another name for a type marked 2. The families are the macros below. */
/* clang-format off */
#define TILEWIRE_SHMEM_TYPES(ROW, a, b, c, d)                                                      \
  ROW(a, b, c, d, float,              _float,      2, 0, 2, 0, 0, 0, 2, 0, 2, 2)                   \
  ROW(a, b, c, d, double,             _double,     2, 0, 2, 0, 0, 0, 2, 0, 2, 2)                   \
  ROW(a, b, c, d, long double,        _longdouble, 2, 0, 0, 0, 0, 0, 2, 0, 2, 2)                   \
  ROW(a, b, c, d, char,               _char,       2, 0, 0, 0, 0, 0, 2, 0, 0, 0)                   \
  ROW(a, b, c, d, signed char,        _schar,      2, 0, 0, 0, 0, 0, 2, 0, 0, 0)                   \
  ROW(a, b, c, d, short,              _short,      2, 0, 0, 0, 2, 0, 2, 2, 2, 2)                   \
  ROW(a, b, c, d, int,                _int,        2, 2, 2, 0, 2, 0, 2, 2, 2, 2)                   \
  ROW(a, b, c, d, long,               _long,       2, 2, 2, 0, 2, 0, 2, 2, 2, 2)                   \
  ROW(a, b, c, d, long long,          _longlong,   2, 2, 2, 0, 2, 0, 2, 2, 2, 2)                   \
  ROW(a, b, c, d, unsigned char,      _uchar,      2, 0, 0, 0, 0, 2, 2, 2, 0, 0)                   \
  ROW(a, b, c, d, unsigned short,     _ushort,     2, 0, 0, 0, 2, 2, 2, 0, 0, 0)                   \
  ROW(a, b, c, d, unsigned int,       _uint,       2, 2, 2, 2, 2, 2, 2, 0, 0, 0)                   \
  ROW(a, b, c, d, unsigned long,      _ulong,      2, 2, 2, 2, 2, 2, 2, 0, 0, 0)                   \
  ROW(a, b, c, d, unsigned long long, _ulonglong,  2, 2, 2, 2, 2, 2, 2, 0, 0, 0)                   \
  ROW(a, b, c, d, int8_t,             _int8,       1, 0, 0, 0, 0, 2, 1, 0, 0, 0)                   \
  ROW(a, b, c, d, int16_t,            _int16,      1, 0, 0, 0, 0, 2, 1, 0, 0, 0)                   \
  ROW(a, b, c, d, int32_t,            _int32,      1, 1, 1, 2, 1, 2, 1, 0, 0, 0)                   \
  ROW(a, b, c, d, int64_t,            _int64,      1, 1, 1, 2, 1, 2, 1, 0, 0, 0)                   \
  ROW(a, b, c, d, uint8_t,            _uint8,      1, 0, 0, 0, 0, 1, 1, 0, 0, 0)                   \
  ROW(a, b, c, d, uint16_t,           _uint16,     1, 0, 0, 0, 0, 1, 1, 0, 0, 0)                   \
  ROW(a, b, c, d, uint32_t,           _uint32,     1, 1, 1, 1, 1, 1, 1, 0, 0, 0)                   \
  ROW(a, b, c, d, uint64_t,           _uint64,     1, 1, 1, 1, 1, 1, 1, 0, 0, 0)                   \
  ROW(a, b, c, d, size_t,             _size,       1, 1, 1, 0, 1, 1, 1, 0, 0, 0)                   \
  ROW(a, b, c, d, ptrdiff_t,          _ptrdiff,    1, 1, 1, 0, 1, 0, 1, 0, 0, 0)                   \
  ROW(a, b, c, d, float _Complex,     _complexf,   0, 0, 0, 0, 0, 0, 2, 0, 0, 2)                   \
  ROW(a, b, c, d, double _Complex,    _complexd,   0, 0, 0, 0, 0, 0, 2, 0, 0, 2)
/* clang-format on */

/* Each family picks its column. RMA also serves collectives that move data, and min and max. */
#define TILEWIRE_SHMEM_RMA(a, ...) a
#define TILEWIRE_SHMEM_AMO(a, b, ...) b
#define TILEWIRE_SHMEM_EXTENDED_AMO(a, b, c, ...) c
#define TILEWIRE_SHMEM_BITWISE_AMO(a, b, c, d, ...) d
#define TILEWIRE_SHMEM_WAIT(a, b, c, d, e, ...) e
#define TILEWIRE_SHMEM_BITWISE_REDUCE(a, b, c, d, e, f, ...) f
#define TILEWIRE_SHMEM_ARITHMETIC_REDUCE(a, b, c, d, e, f, g, ...) g
#define TILEWIRE_SHMEM_BITWISE_TO_ALL(a, b, c, d, e, f, g, h, ...) h
#define TILEWIRE_SHMEM_ORDERED_TO_ALL(a, b, c, d, e, f, g, h, i, ...) i
#define TILEWIRE_SHMEM_ARITHMETIC_TO_ALL(a, b, c, d, e, f, g, h, i, j, ...) j

/* Expands to X(type, name, argument) for each type of a family, or for its distinct types. */
#define TILEWIRE_SHMEM_EACH(FAMILY, X, argument)                                                   \
  TILEWIRE_SHMEM_TYPES(TILEWIRE_SHMEM_ROW, TILEWIRE_SHMEM_ANY_, FAMILY, X, argument)
#define TILEWIRE_SHMEM_EACH_DISTINCT(FAMILY, X, argument)                                          \
  TILEWIRE_SHMEM_TYPES(TILEWIRE_SHMEM_ROW, TILEWIRE_SHMEM_DISTINCT_, FAMILY, X, argument)

#define TILEWIRE_SHMEM_ROW(filter, FAMILY, X, argument, T, N, ...)                                 \
  TILEWIRE_SHMEM_CELL(filter, FAMILY(__VA_ARGS__, 0))(X, T, N, argument)
#define TILEWIRE_SHMEM_CELL(filter, cell) TILEWIRE_SHMEM_PASTE(filter, cell)
#define TILEWIRE_SHMEM_PASTE(a, b) a##b
#define TILEWIRE_SHMEM_ANY_0(X, ...)
#define TILEWIRE_SHMEM_ANY_1(X, ...) X(__VA_ARGS__)
#define TILEWIRE_SHMEM_ANY_2(X, ...) X(__VA_ARGS__)
#define TILEWIRE_SHMEM_DISTINCT_0(X, ...)
#define TILEWIRE_SHMEM_DISTINCT_1(X, ...)
#define TILEWIRE_SHMEM_DISTINCT_2(X, ...) X(__VA_ARGS__)

/* Expands to X(void, , bits) for each size of element that untyped RMA has. */
#define TILEWIRE_SHMEM_EACH_SIZE(X)                                                                \
  X(void, , 8) X(void, , 16) X(void, , 32) X(void, , 64) X(void, , 128)

#endif /* TILEWIRE_SHMEM_TYPES_H */
