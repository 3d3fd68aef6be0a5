// A libfabric.so.1 that plays a NIC with a cache for atomics, over the library at $REAL_LIBFABRIC.
//
// It sums the 4-byte additions to one word in its cache, and never reads the word again. So it
// loses what a processor adds meanwhile. As on cxi, the sum reaches memory only if the caller asks
// for delivery.

#include <dlfcn.h>
#include <rdma/fi_atomic.h>
#include <rdma/fi_domain.h>
#include <stdlib.h>

static struct fi_ops_fabric fabric_ops, *real_fabric_ops;
static struct fi_ops_domain domain_ops, *real_domain_ops;
static struct fi_ops_atomic atomic_ops, *real_atomic_ops;
static uint64_t default_flags;
static uint32_t cached;

static void *find_real(const char *name) {
  return dlsym(dlopen(getenv("REAL_LIBFABRIC"), RTLD_NOW), name);
}
#define REAL(function) ((__typeof__(&(function)))find_real(#function))

static ssize_t fetch_message(struct fid_ep *endpoint, const struct fi_msg_atomic *given,
                             struct fi_ioc *result, void **descriptor, size_t count,
                             uint64_t flags) {
  if (given->op != FI_SUM || given->datatype != FI_UINT32)
    return real_atomic_ops->readwritemsg(endpoint, given, result, descriptor, count, flags);
  uint32_t sum = cached + *(uint32_t *)given->msg_iov->addr;
  const struct fi_ioc operand = {&sum, 1};
  struct fi_msg_atomic message = *given;
  message.msg_iov = &operand;
  message.op = (flags & FI_DELIVERY_COMPLETE) != 0 ? FI_ATOMIC_WRITE : FI_ATOMIC_READ;
  const ssize_t status =
      real_atomic_ops->readwritemsg(endpoint, &message, result, descriptor, count, flags);
  cached = status == 0 ? sum : cached;
  return status;
}

static ssize_t fetch(struct fid_ep *endpoint, const void *value, size_t count, void *descriptor,
                     void *old, void *old_descriptor, fi_addr_t peer, uint64_t address,
                     uint64_t key, enum fi_datatype type, enum fi_op op, void *context) {
  const struct fi_ioc operand = {(void *)value, count};
  struct fi_ioc result = {old, count};
  const struct fi_rma_ioc there = {address, count, key};
  const struct fi_msg_atomic message = {&operand, &descriptor, 1,  peer,    &there,
                                        1,        type,        op, context, 0};
  return fetch_message(endpoint, &message, &result, &old_descriptor, 1, default_flags);
}

static int open_endpoint(struct fid_domain *domain, struct fi_info *info, struct fid_ep **endpoint,
                         void *context) {
  const int status = real_domain_ops->endpoint(domain, info, endpoint, context);
  if (status == 0) {
    default_flags = info->tx_attr->op_flags | FI_COMPLETION;
    atomic_ops = *(real_atomic_ops = (*endpoint)->atomic);
    atomic_ops.readwrite = fetch;
    atomic_ops.readwritemsg = fetch_message;
    (*endpoint)->atomic = &atomic_ops;
  }
  return status;
}

static int open_domain(struct fid_fabric *fabric, struct fi_info *info, struct fid_domain **domain,
                       void *context) {
  const int status = real_fabric_ops->domain(fabric, info, domain, context);
  if (status == 0) {
    domain_ops = *(real_domain_ops = (*domain)->ops);
    domain_ops.endpoint = open_endpoint;
    (*domain)->ops = &domain_ops;
  }
  return status;
}

int fi_fabric(struct fi_fabric_attr *attr, struct fid_fabric **fabric, void *context) {
  const int status = REAL(fi_fabric)(attr, fabric, context);
  if (status == 0) {
    fabric_ops = *(real_fabric_ops = (*fabric)->ops);
    fabric_ops.domain = open_domain;
    (*fabric)->ops = &fabric_ops;
  }
  return status;
}

int fi_getinfo(uint32_t version, const char *node, const char *service, uint64_t flags,
               const struct fi_info *hints, struct fi_info **info) {
  return REAL(fi_getinfo)(version, node, service, flags, hints, info);
}

struct fi_info *fi_dupinfo(const struct fi_info *info) { return REAL(fi_dupinfo)(info); }
void fi_freeinfo(struct fi_info *info) { REAL(fi_freeinfo)(info); }
const char *fi_strerror(int errnum) { return REAL(fi_strerror)(errnum); }
