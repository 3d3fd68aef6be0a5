// Loads rdma-core, and finds a port of an mlx5 NIC.

#ifndef TILEWIRE_RUNTIME_TRANSPORT_VERBS_PORT_H
#define TILEWIRE_RUNTIME_TRANSPORT_VERBS_PORT_H

#include "runtime/base/shared_library.h"
#include "runtime/transport/fabric.h"

#include <infiniband/mlx5dv.h>

#include <system_error>

namespace tilewire {

struct Verbs {
  SharedLibrary core{"libibverbs.so.1"}, mlx5{"libmlx5.so.1"};

  decltype(&ibv_get_device_list) listDevices = TILEWIRE_FIND(core, ibv_get_device_list);
  decltype(&ibv_free_device_list) freeDevices = TILEWIRE_FIND(core, ibv_free_device_list);
  decltype(&ibv_open_device) open = TILEWIRE_FIND(core, ibv_open_device);
  decltype(&ibv_close_device) close = TILEWIRE_FIND(core, ibv_close_device);
  decltype(&ibv_query_device) queryDevice = TILEWIRE_FIND(core, ibv_query_device);
  decltype(&ibv_query_port) queryPort = TILEWIRE_FIND(core, ibv_query_port);
  decltype(&_ibv_query_gid_ex) queryGid = TILEWIRE_FIND(core, _ibv_query_gid_ex);
  decltype(&ibv_alloc_pd) createDomain = TILEWIRE_FIND(core, ibv_alloc_pd);
  decltype(&ibv_dealloc_pd) destroyDomain = TILEWIRE_FIND(core, ibv_dealloc_pd);
  decltype(&ibv_reg_mr) createRegion = TILEWIRE_FIND(core, ibv_reg_mr);
  decltype(&ibv_dereg_mr) destroyRegion = TILEWIRE_FIND(core, ibv_dereg_mr);
  decltype(&ibv_destroy_cq) destroyCompletions = TILEWIRE_FIND(core, ibv_destroy_cq);
  decltype(&ibv_modify_qp) modifyPair = TILEWIRE_FIND(core, ibv_modify_qp);
  decltype(&ibv_destroy_qp) destroyPair = TILEWIRE_FIND(core, ibv_destroy_qp);
  decltype(&mlx5dv_is_supported) isMlx5 = TILEWIRE_FIND(mlx5, mlx5dv_is_supported);
  decltype(&mlx5dv_create_qp) createPair = TILEWIRE_FIND(mlx5, mlx5dv_create_qp);
  decltype(&mlx5dv_init_obj) exportQueues = TILEWIRE_FIND(mlx5, mlx5dv_init_obj);
};

// A test puts a NIC of its own here.
Verbs &verbs();

template <class Object>
using VerbsObject = std::unique_ptr<Object, int (*)(Object *)>;

inline void checkVerbs(int error, const char *action) {
  if (error != 0)
    throw Error("rdma-core cannot ", action, ": ", std::generic_category().message(error));
}

template <class Object>
VerbsObject<Object> ownVerbs(Object *object, int (*destroy)(Object *), const char *action) {
  if (object == nullptr)
    checkVerbs(errno != 0 ? errno : EINVAL, action);
  return {object, destroy};
}

struct VerbsPort {
  VerbsObject<ibv_context> context;
  uint8_t number;
  ibv_device_attr device;
  ibv_port_attr attributes;
  ibv_gid_entry gid;
};

VerbsPort choosePort(const FabricOptions &options);

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_TRANSPORT_VERBS_PORT_H
