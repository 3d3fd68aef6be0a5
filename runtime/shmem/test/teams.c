#include "runtime/shmem/test/check.h"

static void checkReversedTeam(void) {
  static int box;
  const shmem_team_config_t wanted = {.num_contexts = 3};
  shmem_team_config_t config = {0};
  shmem_team_t team;
  CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, pes - 1, -1, pes, &wanted,
                                 SHMEM_TEAM_NUM_CONTEXTS, &team) == 0);
  CHECK(shmem_team_my_pe(team) == pes - 1 - me && shmem_team_n_pes(team) == pes);
  CHECK(shmem_team_get_config(team, SHMEM_TEAM_NUM_CONTEXTS, &config) == 0);
  CHECK(config.num_contexts == 3);

  // A context numbers PEs as its team does.
  shmem_ctx_t ctx;
  shmem_team_t owner;
  CHECK(shmem_team_create_ctx(team, 0, &ctx) == 0);
  CHECK(shmem_ctx_get_team(ctx, &owner) == 0 && owner == team);
  shmem_p(ctx, &box, me, me);
  shmem_ctx_quiet(ctx);
  CHECK(shmem_sync(team) == 0 && box == pes - 1 - me);
  const int *mapped = shmem_team_ptr(team, &box, me);
  CHECK(mapped == shmem_ptr(&box, pes - 1 - me) && (mapped == NULL || *mapped == me));
  shmem_ctx_destroy(ctx);
  shmem_team_destroy(team);
}

static void checkRowsAndColumns(void) {
  shmem_team_t row;
  shmem_team_t column;
  CHECK(shmem_team_split_2d(SHMEM_TEAM_WORLD, 3, NULL, 0, &row, NULL, 0, &column) == 0);
  CHECK(shmem_team_my_pe(row) == me % 3 && shmem_team_my_pe(column) == me / 3);
  for (int pe = 0; pe < pes; ++pe) {
    CHECK(shmem_team_translate_pe(SHMEM_TEAM_WORLD, pe, row) == (pe / 3 == me / 3 ? pe % 3 : -1));
    CHECK(shmem_team_translate_pe(SHMEM_TEAM_WORLD, pe, column) ==
          (pe % 3 == me % 3 ? pe / 3 : -1));
  }
  shmem_team_destroy(row);
  shmem_team_destroy(column);
}

static void checkInvalidTeams(void) {
  shmem_team_t team = SHMEM_TEAM_WORLD;
  shmem_ctx_t ctx = SHMEM_CTX_DEFAULT;
  CHECK(shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, pes + 1, NULL, 0, &team) != 0);
  CHECK(team == SHMEM_TEAM_INVALID && shmem_team_my_pe(team) == -1);
  CHECK(shmem_team_create_ctx(team, 0, &ctx) != 0 && ctx == SHMEM_CTX_INVALID);
  static int word;
  int mapped = 0;
  for (int pe = 0; pe < pes; ++pe)
    mapped += shmem_ptr(&word, pe) != NULL;
  CHECK(shmem_team_sync(team) != 0 && shmem_team_n_pes(SHMEM_TEAM_SHARED) == mapped);
  shmem_team_destroy(team);

  // Only PE 0 runs out of teams, but every PE hears of it.
  shmem_team_t teams[1000];
  int count = 0;
  while (shmem_team_split_strided(SHMEM_TEAM_WORLD, 0, 1, 1, NULL, 0, &teams[count]) == 0)
    CHECK((teams[count++] != SHMEM_TEAM_INVALID) == (me == 0));
  CHECK(count >= 64);
  while (count != 0)
    shmem_team_destroy(teams[--count]);
}

void checkTeams(void) {
  checkReversedTeam();
  checkRowsAndColumns();
  checkInvalidTeams();
}
