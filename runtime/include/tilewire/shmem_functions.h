/* Declares OpenSHMEM's functions under the names that TILEWIRE_SHMEM(name) makes: once for
 * <shmem.h>, and again for <pshmem.h>. Not for direct inclusion. */

/* clang-format off */
#define TILEWIRE_F(Result, name, ...) Result TILEWIRE_SHMEM(name)(__VA_ARGS__);
/* A function that acts on one PE, and its twin that takes a context. */
#define TILEWIRE_REMOTE(Result, name, ...)                                                         \
  TILEWIRE_F(Result, name, __VA_ARGS__, int pe)                                                    \
  TILEWIRE_F(Result, _ctx##name, shmem_ctx_t ctx, __VA_ARGS__, int pe)

/* Setup and queries */
void TILEWIRE_SHMEM(_init)(void);
int TILEWIRE_SHMEM(_init_thread)(int requested, int *provided);
void TILEWIRE_SHMEM(_query_thread)(int *provided);
void TILEWIRE_SHMEM(_finalize)(void);
__attribute__((__noreturn__)) void TILEWIRE_SHMEM(_global_exit)(int status);
int TILEWIRE_SHMEM(_my_pe)(void);
int TILEWIRE_SHMEM(_n_pes)(void);
int TILEWIRE_SHMEM(_pe_accessible)(int pe);
int TILEWIRE_SHMEM(_addr_accessible)(const void *addr, int pe);
void *TILEWIRE_SHMEM(_ptr)(const void *dest, int pe);
void TILEWIRE_SHMEM(_info_get_version)(int *major, int *minor);
void TILEWIRE_SHMEM(_info_get_name)(char *name);
void TILEWIRE_SHMEM(_pcontrol)(int level, ...);

/* The symmetric heap */
void *TILEWIRE_SHMEM(_malloc)(size_t size);
void *TILEWIRE_SHMEM(_malloc_with_hints)(size_t size, long hints);
void *TILEWIRE_SHMEM(_calloc)(size_t count, size_t size);
void *TILEWIRE_SHMEM(_align)(size_t alignment, size_t size);
void *TILEWIRE_SHMEM(_realloc)(void *ptr, size_t size);
void TILEWIRE_SHMEM(_free)(void *ptr);

/* Teams and contexts. shmem_team_ptr is from OpenSHMEM 1.6. */
int TILEWIRE_SHMEM(_team_my_pe)(shmem_team_t team);
int TILEWIRE_SHMEM(_team_n_pes)(shmem_team_t team);
int TILEWIRE_SHMEM(_team_get_config)(shmem_team_t team, long config_mask,
                                     shmem_team_config_t *config);
int TILEWIRE_SHMEM(_team_translate_pe)(shmem_team_t src_team, int src_pe, shmem_team_t dest_team);
int TILEWIRE_SHMEM(_team_split_strided)(shmem_team_t parent_team, int start, int stride, int size,
                                        const shmem_team_config_t *config, long config_mask,
                                        shmem_team_t *new_team);
int TILEWIRE_SHMEM(_team_split_2d)(shmem_team_t parent_team, int xrange,
                                   const shmem_team_config_t *xaxis_config, long xaxis_mask,
                                   shmem_team_t *xaxis_team,
                                   const shmem_team_config_t *yaxis_config, long yaxis_mask,
                                   shmem_team_t *yaxis_team);
void TILEWIRE_SHMEM(_team_destroy)(shmem_team_t team);
void *TILEWIRE_SHMEM(_team_ptr)(shmem_team_t team, const void *dest, int pe);
int TILEWIRE_SHMEM(_ctx_create)(long options, shmem_ctx_t *ctx);
int TILEWIRE_SHMEM(_team_create_ctx)(shmem_team_t team, long options, shmem_ctx_t *ctx);
void TILEWIRE_SHMEM(_ctx_destroy)(shmem_ctx_t ctx);
int TILEWIRE_SHMEM(_ctx_get_team)(shmem_ctx_t ctx, shmem_team_t *team);

/* Puts and gets */
#define TILEWIRE_TRANSFER(T, name, ...)                                                            \
  TILEWIRE_REMOTE(void, name, T *dest, const T *source, __VA_ARGS__)                               \
  TILEWIRE_REMOTE(void, name##_nbi, T *dest, const T *source, __VA_ARGS__)
#define TILEWIRE_CONTIGUOUS(T, N, S)                                                               \
  TILEWIRE_TRANSFER(T, N##_put##S, size_t nelems)                                                  \
  TILEWIRE_TRANSFER(T, N##_get##S, size_t nelems)                                                  \
  TILEWIRE_TRANSFER(T, N##_put##S##_signal, size_t nelems, uint64_t *sig_addr, uint64_t signal,    \
                    int sig_op)
#define TILEWIRE_STRIDED(T, N, S)                                                                  \
  TILEWIRE_REMOTE(void, N##_iput##S, T *dest, const T *source, ptrdiff_t dst, ptrdiff_t sst,       \
                  size_t nelems)                                                                   \
  TILEWIRE_REMOTE(void, N##_iget##S, T *dest, const T *source, ptrdiff_t dst, ptrdiff_t sst,       \
                  size_t nelems)
#define TILEWIRE_ELEMENTAL(T, N, S)                                                                \
  TILEWIRE_REMOTE(void, N##_p, T *dest, T value)                                                   \
  TILEWIRE_REMOTE(T, N##_g, const T *source)
TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_RMA, TILEWIRE_CONTIGUOUS, )
TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_RMA, TILEWIRE_STRIDED, )
TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_RMA, TILEWIRE_ELEMENTAL, )
TILEWIRE_SHMEM_EACH_SIZE(TILEWIRE_CONTIGUOUS)
TILEWIRE_SHMEM_EACH_SIZE(TILEWIRE_STRIDED)
TILEWIRE_CONTIGUOUS(void, , mem)

/* Atomics */
#define TILEWIRE_FETCHING(T, name, ...)                                                            \
  TILEWIRE_REMOTE(T, name, __VA_ARGS__)                                                            \
  TILEWIRE_REMOTE(void, name##_nbi, T *fetch, __VA_ARGS__)
#define TILEWIRE_UPDATE(T, N, op)                                                                  \
  TILEWIRE_FETCHING(T, N##_atomic_fetch##op, T *dest, T value)                                     \
  TILEWIRE_REMOTE(void, N##_atomic##op, T *dest, T value)
#define TILEWIRE_AMO(T, N, S)                                                                      \
  TILEWIRE_UPDATE(T, N, _add)                                                                      \
  TILEWIRE_FETCHING(T, N##_atomic_compare_swap, T *dest, T cond, T value)                          \
  TILEWIRE_FETCHING(T, N##_atomic_fetch_inc, T *dest)                                              \
  TILEWIRE_REMOTE(void, N##_atomic_inc, T *dest)
#define TILEWIRE_EXTENDED_AMO(T, N, S)                                                             \
  TILEWIRE_FETCHING(T, N##_atomic_fetch, const T *source)                                          \
  TILEWIRE_FETCHING(T, N##_atomic_swap, T *dest, T value)                                          \
  TILEWIRE_REMOTE(void, N##_atomic_set, T *dest, T value)
TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_AMO, TILEWIRE_AMO, )
TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_EXTENDED_AMO, TILEWIRE_EXTENDED_AMO, )
TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_BITWISE_AMO, TILEWIRE_UPDATE, _and)
TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_BITWISE_AMO, TILEWIRE_UPDATE, _or)
TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_BITWISE_AMO, TILEWIRE_UPDATE, _xor)

/* Waits and tests */
#define TILEWIRE_WAIT(T, N, S)                                                                     \
  TILEWIRE_F(void, N##_wait_until, T *ivar, int cmp, T cmp_value)                                  \
  TILEWIRE_F(int, N##_test, T *ivar, int cmp, T cmp_value)                                         \
  TILEWIRE_F(void, N##_wait, T *ivar, T cmp_value) /* deprecated */
#define TILEWIRE_WAIT_SET(T, N, S, ...)                                                            \
  TILEWIRE_F(void, N##_wait_until_all##S, T *ivars, size_t nelems, __VA_ARGS__)                    \
  TILEWIRE_F(size_t, N##_wait_until_any##S, T *ivars, size_t nelems, __VA_ARGS__)                  \
  TILEWIRE_F(size_t, N##_wait_until_some##S, T *ivars, size_t nelems, size_t *indices, __VA_ARGS__)\
  TILEWIRE_F(int, N##_test_all##S, T *ivars, size_t nelems, __VA_ARGS__)                           \
  TILEWIRE_F(size_t, N##_test_any##S, T *ivars, size_t nelems, __VA_ARGS__)                        \
  TILEWIRE_F(size_t, N##_test_some##S, T *ivars, size_t nelems, size_t *indices, __VA_ARGS__)
#define TILEWIRE_WAIT_SETS(T, N, S)                                                                \
  TILEWIRE_WAIT_SET(T, N, , const int *status, int cmp, T cmp_value)                               \
  TILEWIRE_WAIT_SET(T, N, _vector, const int *status, int cmp, const T *cmp_values)
TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_WAIT, TILEWIRE_WAIT, )
TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_WAIT, TILEWIRE_WAIT_SETS, )
uint64_t TILEWIRE_SHMEM(_signal_fetch)(const uint64_t *sig_addr);
uint64_t TILEWIRE_SHMEM(_signal_wait_until)(uint64_t *sig_addr, int cmp, uint64_t cmp_value);

/* Ordering and locks */
void TILEWIRE_SHMEM(_fence)(void);
void TILEWIRE_SHMEM(_ctx_fence)(shmem_ctx_t ctx);
void TILEWIRE_SHMEM(_quiet)(void);
void TILEWIRE_SHMEM(_ctx_quiet)(shmem_ctx_t ctx);
void TILEWIRE_SHMEM(_set_lock)(long *lock);
int TILEWIRE_SHMEM(_test_lock)(long *lock);
void TILEWIRE_SHMEM(_clear_lock)(long *lock);

/* Collectives */
void TILEWIRE_SHMEM(_barrier_all)(void);
void TILEWIRE_SHMEM(_sync_all)(void);
int TILEWIRE_SHMEM(_team_sync)(shmem_team_t team);
#define TILEWIRE_ON_TEAM(T, name, ...)                                                             \
  TILEWIRE_F(int, name, shmem_team_t team, T *dest, const T *source, __VA_ARGS__)
#define TILEWIRE_COLLECTIVES(T, N, S)                                                              \
  TILEWIRE_ON_TEAM(T, N##_broadcast##S, size_t nelems, int PE_root)                                \
  TILEWIRE_ON_TEAM(T, N##_collect##S, size_t nelems)                                               \
  TILEWIRE_ON_TEAM(T, N##_fcollect##S, size_t nelems)                                              \
  TILEWIRE_ON_TEAM(T, N##_alltoall##S, size_t nelems)                                              \
  TILEWIRE_ON_TEAM(T, N##_alltoalls##S, ptrdiff_t dst, ptrdiff_t sst, size_t nelems)
#define TILEWIRE_REDUCE(T, N, name) TILEWIRE_ON_TEAM(T, N##name, size_t nreduce)
TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_RMA, TILEWIRE_COLLECTIVES, )
TILEWIRE_COLLECTIVES(void, , mem)
TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_BITWISE_REDUCE, TILEWIRE_REDUCE, _and_reduce)
TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_BITWISE_REDUCE, TILEWIRE_REDUCE, _or_reduce)
TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_BITWISE_REDUCE, TILEWIRE_REDUCE, _xor_reduce)
TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_RMA, TILEWIRE_REDUCE, _max_reduce)
TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_RMA, TILEWIRE_REDUCE, _min_reduce)
TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_ARITHMETIC_REDUCE, TILEWIRE_REDUCE, _sum_reduce)
TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_ARITHMETIC_REDUCE, TILEWIRE_REDUCE, _prod_reduce)

/* Deprecated: collectives over an active set */
#define TILEWIRE_SET int PE_start, int logPE_stride, int PE_size
void TILEWIRE_SHMEM(_barrier)(TILEWIRE_SET, long *pSync);
void (TILEWIRE_SHMEM(_sync))(TILEWIRE_SET, long *pSync);
#define TILEWIRE_ON_SET(T, name, ...)                                                              \
  TILEWIRE_F(void, name, T *dest, const T *source, __VA_ARGS__, long *pSync)
#define TILEWIRE_SET_COLLECTIVES(S)                                                                \
  TILEWIRE_ON_SET(void, _broadcast##S, size_t nelems, int PE_root, TILEWIRE_SET)                   \
  TILEWIRE_ON_SET(void, _collect##S, size_t nelems, TILEWIRE_SET)                                  \
  TILEWIRE_ON_SET(void, _fcollect##S, size_t nelems, TILEWIRE_SET)                                 \
  TILEWIRE_ON_SET(void, _alltoall##S, size_t nelems, TILEWIRE_SET)                                 \
  TILEWIRE_ON_SET(void, _alltoalls##S, ptrdiff_t dst, ptrdiff_t sst, size_t nelems, TILEWIRE_SET)
#define TILEWIRE_TO_ALL(T, N, name) TILEWIRE_ON_SET(T, N##name, int nreduce, TILEWIRE_SET, T *pWrk)
TILEWIRE_SET_COLLECTIVES(32)
TILEWIRE_SET_COLLECTIVES(64)
TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_BITWISE_TO_ALL, TILEWIRE_TO_ALL, _and_to_all)
TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_BITWISE_TO_ALL, TILEWIRE_TO_ALL, _or_to_all)
TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_BITWISE_TO_ALL, TILEWIRE_TO_ALL, _xor_to_all)
TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_ORDERED_TO_ALL, TILEWIRE_TO_ALL, _max_to_all)
TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_ORDERED_TO_ALL, TILEWIRE_TO_ALL, _min_to_all)
TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_ARITHMETIC_TO_ALL, TILEWIRE_TO_ALL, _sum_to_all)
TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_ARITHMETIC_TO_ALL, TILEWIRE_TO_ALL, _prod_to_all)

/* Deprecated: the short names of atomics, and waits on a long */
#define TILEWIRE_OLD_AMO(T, N, S)                                                                  \
  TILEWIRE_F(T, N##_cswap, T *dest, T cond, T value, int pe)                                       \
  TILEWIRE_F(T, N##_finc, T *dest, int pe)                                                         \
  TILEWIRE_F(void, N##_inc, T *dest, int pe)                                                       \
  TILEWIRE_F(T, N##_fadd, T *dest, T value, int pe)                                                \
  TILEWIRE_F(void, N##_add, T *dest, T value, int pe)
#define TILEWIRE_OLD_EXTENDED_AMO(T, N, S)                                                         \
  TILEWIRE_F(T, N##_fetch, const T *source, int pe)                                                \
  TILEWIRE_F(void, N##_set, T *dest, T value, int pe)                                              \
  TILEWIRE_F(T, N##_swap, T *dest, T value, int pe)
TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_AMO, TILEWIRE_OLD_AMO, )
TILEWIRE_SHMEM_EACH(TILEWIRE_SHMEM_EXTENDED_AMO, TILEWIRE_OLD_EXTENDED_AMO, )
long (TILEWIRE_SHMEM(_swap))(long *dest, long value, int pe);
void (TILEWIRE_SHMEM(_wait))(long *ivar, long cmp_value);
void (TILEWIRE_SHMEM(_wait_until))(long *ivar, int cmp, long cmp_value);
/* clang-format on */

#undef TILEWIRE_F
#undef TILEWIRE_REMOTE
#undef TILEWIRE_TRANSFER
#undef TILEWIRE_CONTIGUOUS
#undef TILEWIRE_STRIDED
#undef TILEWIRE_ELEMENTAL
#undef TILEWIRE_FETCHING
#undef TILEWIRE_UPDATE
#undef TILEWIRE_AMO
#undef TILEWIRE_EXTENDED_AMO
#undef TILEWIRE_WAIT
#undef TILEWIRE_WAIT_SET
#undef TILEWIRE_WAIT_SETS
#undef TILEWIRE_ON_TEAM
#undef TILEWIRE_COLLECTIVES
#undef TILEWIRE_REDUCE
#undef TILEWIRE_SET
#undef TILEWIRE_ON_SET
#undef TILEWIRE_SET_COLLECTIVES
#undef TILEWIRE_TO_ALL
#undef TILEWIRE_OLD_AMO
#undef TILEWIRE_OLD_EXTENDED_AMO
#undef TILEWIRE_SHMEM
