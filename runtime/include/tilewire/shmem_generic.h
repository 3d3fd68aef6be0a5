/* OpenSHMEM's C11 generic forms. Not for direct inclusion. */

#ifndef TILEWIRE_SHMEM_GENERIC_H
#define TILEWIRE_SHMEM_GENERIC_H

/* Chosen for a type that a function does not have, so that the call does not compile. */
void tilewire_shmem_unsupported_type(void);

/* clang-format off */
#define TILEWIRE_SHMEM_CASE(T, N, name) T *: shmem##N##name, const T *: shmem##N##name,
#define TILEWIRE_SHMEM_CTX_CASE(T, N, name) TILEWIRE_SHMEM_CASE(T, _ctx##N, name)
#define TILEWIRE_SHMEM_CASES(FAMILY, CASE, name)                                                   \
  TILEWIRE_SHMEM_EACH_DISTINCT(TILEWIRE_SHMEM_##FAMILY, CASE, name)                                \
  default: tilewire_shmem_unsupported_type
#define TILEWIRE_SHMEM_FIRST(first, ...) (first)
#define TILEWIRE_SHMEM_SECOND(first, second, ...) (second)

/* Each calls the typed function `name` that a pointer argument picks: the first, the one after a
 * team, or the first after an optional context. `name` starts with an underscore, so that
 * a program's own macro called `p` or `test` cannot replace it. */
#define TILEWIRE_SHMEM_LOCAL(FAMILY, name, ...)                                                    \
  _Generic(TILEWIRE_SHMEM_FIRST(__VA_ARGS__, 0),                                                   \
           TILEWIRE_SHMEM_CASES(FAMILY, TILEWIRE_SHMEM_CASE, name))(__VA_ARGS__)
#define TILEWIRE_SHMEM_TEAM(FAMILY, name, ...)                                                     \
  _Generic(TILEWIRE_SHMEM_SECOND(__VA_ARGS__, 0),                                                  \
           TILEWIRE_SHMEM_CASES(FAMILY, TILEWIRE_SHMEM_CASE, name))(__VA_ARGS__)
#define TILEWIRE_SHMEM_REMOTE(FAMILY, name, ...)                                                   \
  _Generic(TILEWIRE_SHMEM_FIRST(__VA_ARGS__, 0),                                                   \
           shmem_ctx_t: _Generic(TILEWIRE_SHMEM_SECOND(__VA_ARGS__, 0),                            \
                                 TILEWIRE_SHMEM_CASES(FAMILY, TILEWIRE_SHMEM_CTX_CASE, name)),     \
           TILEWIRE_SHMEM_CASES(FAMILY, TILEWIRE_SHMEM_CASE, name))(__VA_ARGS__)

#define shmem_sync(...)                                                                            \
  _Generic(TILEWIRE_SHMEM_FIRST(__VA_ARGS__, 0), shmem_team_t: shmem_team_sync,                    \
           default: shmem_sync)(__VA_ARGS__)

#define shmem_put(...) TILEWIRE_SHMEM_REMOTE(RMA, _put, __VA_ARGS__)
#define shmem_put_nbi(...) TILEWIRE_SHMEM_REMOTE(RMA, _put_nbi, __VA_ARGS__)
#define shmem_put_signal(...) TILEWIRE_SHMEM_REMOTE(RMA, _put_signal, __VA_ARGS__)
#define shmem_put_signal_nbi(...) TILEWIRE_SHMEM_REMOTE(RMA, _put_signal_nbi, __VA_ARGS__)
#define shmem_p(...) TILEWIRE_SHMEM_REMOTE(RMA, _p, __VA_ARGS__)
#define shmem_iput(...) TILEWIRE_SHMEM_REMOTE(RMA, _iput, __VA_ARGS__)
#define shmem_get(...) TILEWIRE_SHMEM_REMOTE(RMA, _get, __VA_ARGS__)
#define shmem_get_nbi(...) TILEWIRE_SHMEM_REMOTE(RMA, _get_nbi, __VA_ARGS__)
#define shmem_g(...) TILEWIRE_SHMEM_REMOTE(RMA, _g, __VA_ARGS__)
#define shmem_iget(...) TILEWIRE_SHMEM_REMOTE(RMA, _iget, __VA_ARGS__)

#define shmem_atomic_fetch(...) TILEWIRE_SHMEM_REMOTE(EXTENDED_AMO, _atomic_fetch, __VA_ARGS__)
#define shmem_atomic_fetch_nbi(...)                                                                \
  TILEWIRE_SHMEM_REMOTE(EXTENDED_AMO, _atomic_fetch_nbi, __VA_ARGS__)
#define shmem_atomic_set(...) TILEWIRE_SHMEM_REMOTE(EXTENDED_AMO, _atomic_set, __VA_ARGS__)
#define shmem_atomic_swap(...) TILEWIRE_SHMEM_REMOTE(EXTENDED_AMO, _atomic_swap, __VA_ARGS__)
#define shmem_atomic_swap_nbi(...)                                                                 \
  TILEWIRE_SHMEM_REMOTE(EXTENDED_AMO, _atomic_swap_nbi, __VA_ARGS__)
#define shmem_atomic_compare_swap(...) TILEWIRE_SHMEM_REMOTE(AMO, _atomic_compare_swap, __VA_ARGS__)
#define shmem_atomic_compare_swap_nbi(...)                                                         \
  TILEWIRE_SHMEM_REMOTE(AMO, _atomic_compare_swap_nbi, __VA_ARGS__)
#define shmem_atomic_inc(...) TILEWIRE_SHMEM_REMOTE(AMO, _atomic_inc, __VA_ARGS__)
#define shmem_atomic_fetch_inc(...) TILEWIRE_SHMEM_REMOTE(AMO, _atomic_fetch_inc, __VA_ARGS__)
#define shmem_atomic_fetch_inc_nbi(...)                                                            \
  TILEWIRE_SHMEM_REMOTE(AMO, _atomic_fetch_inc_nbi, __VA_ARGS__)
#define shmem_atomic_add(...) TILEWIRE_SHMEM_REMOTE(AMO, _atomic_add, __VA_ARGS__)
#define shmem_atomic_fetch_add(...) TILEWIRE_SHMEM_REMOTE(AMO, _atomic_fetch_add, __VA_ARGS__)
#define shmem_atomic_fetch_add_nbi(...)                                                            \
  TILEWIRE_SHMEM_REMOTE(AMO, _atomic_fetch_add_nbi, __VA_ARGS__)
#define shmem_atomic_and(...) TILEWIRE_SHMEM_REMOTE(BITWISE_AMO, _atomic_and, __VA_ARGS__)
#define shmem_atomic_fetch_and(...)                                                                \
  TILEWIRE_SHMEM_REMOTE(BITWISE_AMO, _atomic_fetch_and, __VA_ARGS__)
#define shmem_atomic_fetch_and_nbi(...)                                                            \
  TILEWIRE_SHMEM_REMOTE(BITWISE_AMO, _atomic_fetch_and_nbi, __VA_ARGS__)
#define shmem_atomic_or(...) TILEWIRE_SHMEM_REMOTE(BITWISE_AMO, _atomic_or, __VA_ARGS__)
#define shmem_atomic_fetch_or(...) TILEWIRE_SHMEM_REMOTE(BITWISE_AMO, _atomic_fetch_or, __VA_ARGS__)
#define shmem_atomic_fetch_or_nbi(...)                                                             \
  TILEWIRE_SHMEM_REMOTE(BITWISE_AMO, _atomic_fetch_or_nbi, __VA_ARGS__)
#define shmem_atomic_xor(...) TILEWIRE_SHMEM_REMOTE(BITWISE_AMO, _atomic_xor, __VA_ARGS__)
#define shmem_atomic_fetch_xor(...)                                                                \
  TILEWIRE_SHMEM_REMOTE(BITWISE_AMO, _atomic_fetch_xor, __VA_ARGS__)
#define shmem_atomic_fetch_xor_nbi(...)                                                            \
  TILEWIRE_SHMEM_REMOTE(BITWISE_AMO, _atomic_fetch_xor_nbi, __VA_ARGS__)

#define shmem_wait_until(...) TILEWIRE_SHMEM_LOCAL(WAIT, _wait_until, __VA_ARGS__)
#define shmem_wait_until_all(...) TILEWIRE_SHMEM_LOCAL(WAIT, _wait_until_all, __VA_ARGS__)
#define shmem_wait_until_any(...) TILEWIRE_SHMEM_LOCAL(WAIT, _wait_until_any, __VA_ARGS__)
#define shmem_wait_until_some(...) TILEWIRE_SHMEM_LOCAL(WAIT, _wait_until_some, __VA_ARGS__)
#define shmem_wait_until_all_vector(...)                                                           \
  TILEWIRE_SHMEM_LOCAL(WAIT, _wait_until_all_vector, __VA_ARGS__)
#define shmem_wait_until_any_vector(...)                                                           \
  TILEWIRE_SHMEM_LOCAL(WAIT, _wait_until_any_vector, __VA_ARGS__)
#define shmem_wait_until_some_vector(...)                                                          \
  TILEWIRE_SHMEM_LOCAL(WAIT, _wait_until_some_vector, __VA_ARGS__)
#define shmem_test(...) TILEWIRE_SHMEM_LOCAL(WAIT, _test, __VA_ARGS__)
#define shmem_test_all(...) TILEWIRE_SHMEM_LOCAL(WAIT, _test_all, __VA_ARGS__)
#define shmem_test_any(...) TILEWIRE_SHMEM_LOCAL(WAIT, _test_any, __VA_ARGS__)
#define shmem_test_some(...) TILEWIRE_SHMEM_LOCAL(WAIT, _test_some, __VA_ARGS__)
#define shmem_test_all_vector(...) TILEWIRE_SHMEM_LOCAL(WAIT, _test_all_vector, __VA_ARGS__)
#define shmem_test_any_vector(...) TILEWIRE_SHMEM_LOCAL(WAIT, _test_any_vector, __VA_ARGS__)
#define shmem_test_some_vector(...) TILEWIRE_SHMEM_LOCAL(WAIT, _test_some_vector, __VA_ARGS__)

#define shmem_broadcast(...) TILEWIRE_SHMEM_TEAM(RMA, _broadcast, __VA_ARGS__)
#define shmem_collect(...) TILEWIRE_SHMEM_TEAM(RMA, _collect, __VA_ARGS__)
#define shmem_fcollect(...) TILEWIRE_SHMEM_TEAM(RMA, _fcollect, __VA_ARGS__)
#define shmem_alltoall(...) TILEWIRE_SHMEM_TEAM(RMA, _alltoall, __VA_ARGS__)
#define shmem_alltoalls(...) TILEWIRE_SHMEM_TEAM(RMA, _alltoalls, __VA_ARGS__)
#define shmem_max_reduce(...) TILEWIRE_SHMEM_TEAM(RMA, _max_reduce, __VA_ARGS__)
#define shmem_min_reduce(...) TILEWIRE_SHMEM_TEAM(RMA, _min_reduce, __VA_ARGS__)
#define shmem_and_reduce(...) TILEWIRE_SHMEM_TEAM(BITWISE_REDUCE, _and_reduce, __VA_ARGS__)
#define shmem_or_reduce(...) TILEWIRE_SHMEM_TEAM(BITWISE_REDUCE, _or_reduce, __VA_ARGS__)
#define shmem_xor_reduce(...) TILEWIRE_SHMEM_TEAM(BITWISE_REDUCE, _xor_reduce, __VA_ARGS__)
#define shmem_sum_reduce(...) TILEWIRE_SHMEM_TEAM(ARITHMETIC_REDUCE, _sum_reduce, __VA_ARGS__)
#define shmem_prod_reduce(...) TILEWIRE_SHMEM_TEAM(ARITHMETIC_REDUCE, _prod_reduce, __VA_ARGS__)

/* Deprecated */
#define shmem_cswap(...) TILEWIRE_SHMEM_LOCAL(AMO, _cswap, __VA_ARGS__)
#define shmem_finc(...) TILEWIRE_SHMEM_LOCAL(AMO, _finc, __VA_ARGS__)
#define shmem_inc(...) TILEWIRE_SHMEM_LOCAL(AMO, _inc, __VA_ARGS__)
#define shmem_fadd(...) TILEWIRE_SHMEM_LOCAL(AMO, _fadd, __VA_ARGS__)
#define shmem_add(...) TILEWIRE_SHMEM_LOCAL(AMO, _add, __VA_ARGS__)
#define shmem_fetch(...) TILEWIRE_SHMEM_LOCAL(EXTENDED_AMO, _fetch, __VA_ARGS__)
#define shmem_set(...) TILEWIRE_SHMEM_LOCAL(EXTENDED_AMO, _set, __VA_ARGS__)
#define shmem_swap(...) TILEWIRE_SHMEM_LOCAL(EXTENDED_AMO, _swap, __VA_ARGS__)
#define shmem_wait(...) TILEWIRE_SHMEM_LOCAL(WAIT, _wait, __VA_ARGS__)
/* clang-format on */

#endif /* TILEWIRE_SHMEM_GENERIC_H */
