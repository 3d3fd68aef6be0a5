// libfabric with nothing in between: one thread, no wait object, injected small writes, and one
// acknowledgement for a whole stream.

#include "wire.h"

#include <rdma/fi_cm.h>
#include <rdma/fi_domain.h>
#include <rdma/fi_endpoint.h>
#include <rdma/fi_rma.h>

#include <stddef.h>
#include <stdio.h>
#include <stdlib.h>
#include <sys/socket.h>
#include <sys/wait.h>
#include <unistd.h>

#define CHECK(call) ((call) < 0 ? (fprintf(stderr, "%s failed\n", #call), exit(1)) : (void)0)

enum { kKey = 1 };

static struct Memory {
  char in[kInboxBytes], out[kInboxBytes];
  volatile long flag;
} memory;
static struct fid_ep *endpoint;
static struct fid_cq *completions;
static fi_addr_t peer;
static int me, channel;
static long pending;

static void progress(void) {
  struct fi_cq_entry entries[64];
  const ssize_t count = fi_cq_read(completions, entries, 64);
  CHECK(count == -FI_EAGAIN ? 0 : count);
  pending -= count > 0 ? count : 0;
}

int wireOpen(char **inbox, char **outbox) {
  int pair[2];
  CHECK(socketpair(AF_UNIX, SOCK_SEQPACKET, 0, pair));
  me = fork() == 0;
  channel = pair[me];

  struct fi_info *hints = fi_allocinfo();
  struct fi_info *info = NULL;
  hints->caps = FI_RMA | FI_ATOMIC;
  hints->ep_attr->type = FI_EP_RDM;
  hints->tx_attr->msg_order = FI_ORDER_RMA_WAW;
  hints->domain_attr->threading = FI_THREAD_DOMAIN;
  CHECK(fi_getinfo(FI_VERSION(1, 11), "127.0.0.1", NULL, FI_SOURCE, hints, &info));
  struct fid_fabric *fabric = NULL;
  struct fid_domain *domain = NULL;
  struct fid_av *addresses = NULL;
  struct fid_mr *region = NULL;
  CHECK(fi_fabric(info->fabric_attr, &fabric, NULL));
  CHECK(fi_domain(fabric, info, &domain, NULL));
  CHECK(fi_av_open(domain, &(struct fi_av_attr){0}, &addresses, NULL));
  CHECK(fi_cq_open(domain, &(struct fi_cq_attr){.format = FI_CQ_FORMAT_CONTEXT}, &completions, 0));
  CHECK(fi_endpoint(domain, info, &endpoint, NULL));
  CHECK(fi_ep_bind(endpoint, &addresses->fid, 0));
  CHECK(fi_ep_bind(endpoint, &completions->fid, FI_TRANSMIT | FI_RECV));
  CHECK(fi_enable(endpoint));
  CHECK(fi_mr_reg(domain, &memory, sizeof memory, FI_REMOTE_WRITE, 0, kKey, 0, &region, NULL));

  char name[256];
  size_t length = sizeof name;
  CHECK(fi_getname(&endpoint->fid, name, &length));
  CHECK(write(channel, name, length));
  CHECK(read(channel, name, sizeof name));
  CHECK(fi_av_insert(addresses, name, 1, &peer, 0, NULL));
  *inbox = memory.in;
  *outbox = memory.out;
  return me;
}

void wireClose(void) {
  char last = 0;
  int status = 0;
  CHECK(write(channel, &last, 1));
  CHECK(read(channel, &last, 1));
  CHECK(me == 0 && (wait(&status) < 0 || status != 0) ? -1 : 0);
}

void wireSend(long value) {
  const size_t flag = offsetof(struct Memory, flag);
  while (fi_inject_write(endpoint, &value, sizeof value, peer, flag, kKey) == -FI_EAGAIN)
    progress();
}

void wireAwait(long value) {
  while (memory.flag < value)
    progress();
}

void wireStream(size_t bytes, int count) {
  const struct iovec here = {memory.out, bytes};
  const struct fi_rma_iov there = {offsetof(struct Memory, in), bytes, kKey};
  const struct fi_msg_rma message = {&here, NULL, 1, peer, &there, 1, NULL, 0};
  for (int i = 0; i < count && me == 0; ++i, ++pending) {
    const uint64_t flags = FI_COMPLETION | (i + 1 == count ? FI_DELIVERY_COMPLETE : 0);
    while (fi_writemsg(endpoint, &message, flags) == -FI_EAGAIN)
      progress();
  }
  while (pending != 0)
    progress();
}
