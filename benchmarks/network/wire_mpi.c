// Messages, which are Open MPI's quickest way over TCP.

#include "wire.h"

#include <mpi.h>

enum { kMostAtOnce = 64 };

static char in[kInboxBytes], out[kInboxBytes];
static int me;

int wireOpen(char **inbox, char **outbox) {
  MPI_Init(NULL, NULL);
  MPI_Comm_rank(MPI_COMM_WORLD, &me);
  *inbox = in;
  *outbox = out;
  return me;
}

void wireClose(void) { MPI_Finalize(); }

void wireSend(long value) { MPI_Send(&value, 1, MPI_LONG, 1 - me, 0, MPI_COMM_WORLD); }

void wireAwait(long value) {
  MPI_Recv(&value, 1, MPI_LONG, 1 - me, 0, MPI_COMM_WORLD, MPI_STATUS_IGNORE);
}

void wireStream(size_t bytes, int count) {
  MPI_Request requests[kMostAtOnce];
  for (int i = 0; i < count; ++i) {
    if (me == 0)
      MPI_Isend(out, (int)bytes, MPI_BYTE, 1, 1, MPI_COMM_WORLD, &requests[i]);
    else
      MPI_Irecv(in, (int)bytes, MPI_BYTE, 0, 1, MPI_COMM_WORLD, &requests[i]);
  }
  MPI_Waitall(count, requests, MPI_STATUSES_IGNORE);
  if (me == 0)
    wireAwait(0);
  else
    wireSend(0);
}
