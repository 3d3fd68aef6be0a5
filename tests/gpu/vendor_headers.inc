// Compiles only if the runtime's declarations agree with the vendor's own header.

#ifdef CUDA
#include "runtime/driver/cuda/cuda_gpu.cpp"
#include "runtime/driver/cuda/early_launch.h"
#include "runtime/driver/gpu/multicast.h"
#include "runtime/driver/gpu/uploader.h"
#include <cuda.h>
#define VENDOR(cuda, hip) cuda
#else
#include "runtime/driver/hip/hip_gpu.cpp"
// It would overload hipMalloc.
#define __HIP_DISABLE_CPP_FUNCTIONS__
#include <hip/hip_runtime_api.h>
#include <hsa/hsa_ext_amd.h>
#define VENDOR(cuda, hip) hip
#endif

using namespace tilewire::gpu;

// An integer, an enumeration and a pointer of one size are passed alike.
template <class T>
constexpr size_t pointeeBytes() {
  if constexpr (requires { sizeof(std::remove_pointer_t<T>); })
    return std::is_pointer_v<T> ? sizeof(std::remove_pointer_t<T>) : 0;
  return 0;
}

template <class A, class B>
constexpr bool kAlike =
    sizeof(A) == sizeof(B) &&
    (pointeeBytes<A>() == 0 || pointeeBytes<B>() == 0 || pointeeBytes<A>() == pointeeBytes<B>());

template <class... Ours>
struct Takes {
  template <class Result, class... Theirs>
    requires(sizeof...(Ours) == sizeof...(Theirs))
  static constexpr bool like(Result (*)(Theirs...)) {
    return sizeof(Result) == sizeof(int) && (kAlike<Ours, Theirs> && ...);
  }
};

template <class... Ours>
Takes<Ours...> takes(int (*)(Ours...));

#define CHECK(name, cuda, hip, ...)                                                                \
  static_assert(decltype(takes(Driver::name))::like(VENDOR(cuda, hip)));
TILEWIRE_DRIVER_CALLS(CHECK)

static_assert(kOutOfMemory == VENDOR(CUDA_ERROR_OUT_OF_MEMORY, hipErrorOutOfMemory));
static_assert(kNotReady == VENDOR(CUDA_ERROR_NOT_READY, hipErrorNotReady));
static_assert(kFileHandle ==
              VENDOR(CU_MEM_HANDLE_TYPE_POSIX_FILE_DESCRIPTOR, hipMemHandleTypePosixFileDescriptor));
static_assert(kPinnedMemory == VENDOR(CU_MEM_ALLOCATION_TYPE_PINNED, hipMemAllocationTypePinned));
static_assert(kNonBlocking == VENDOR(CU_STREAM_NON_BLOCKING, hipStreamNonBlocking));
static_assert(kPortableAndMapped ==
              VENDOR((CU_MEMHOSTREGISTER_PORTABLE | CU_MEMHOSTREGISTER_DEVICEMAP),
                     (hipHostRegisterPortable | hipHostRegisterMapped)));
static_assert(kDmaBuf == VENDOR(CU_MEM_RANGE_HANDLE_TYPE_DMA_BUF_FD, hipMemRangeHandleTypeDmaBufFd));
static_assert(Takes<int *, char *, size_t, int, uint64_t>::like(
    VENDOR(cuMemGetHandleForAddressRange, hipMemGetHandleForAddressRange)));
static_assert(kDevicePointer ==
              VENDOR(CU_POINTER_ATTRIBUTE_DEVICE_POINTER, HIP_POINTER_ATTRIBUTE_DEVICE_POINTER));
static_assert(kMultiprocessorCount == VENDOR(CU_DEVICE_ATTRIBUTE_MULTIPROCESSOR_COUNT,
                                             hipDeviceAttributeMultiprocessorCount));
static_assert(MemoryLocation().type == VENDOR(CU_MEM_LOCATION_TYPE_DEVICE, hipMemLocationTypeDevice));
static_assert(MemoryAccess().readAndWrite ==
              VENDOR(CU_MEM_ACCESS_FLAGS_PROT_READWRITE, hipMemAccessFlagsProtReadWrite));
static_assert(offsetof(MemoryProperties, location) ==
              offsetof(VENDOR(CUmemAllocationProp, hipMemAllocationProp), location));

#ifdef CUDA
static_assert(Takes<void *, const void *, size_t, Stream>::like(cuMemcpyAsync));
static_assert(Takes<const RowCopy *, Stream>::like(cuMemcpy2DAsync));
static_assert(offsetof(RowCopy, source.onHost) == offsetof(CUDA_MEMCPY2D, srcHost));
static_assert(offsetof(RowCopy, dest.onGpu) == offsetof(CUDA_MEMCPY2D, dstDevice));
static_assert(offsetof(RowCopy, dest.pitch) == offsetof(CUDA_MEMCPY2D, dstPitch));
static_assert(RowCopy::kHost == CU_MEMORYTYPE_HOST && RowCopy::kGpu == CU_MEMORYTYPE_DEVICE);
static_assert(Takes<EarlyLaunch *, Function, void **, void **>::like(cuLaunchKernelEx));
static_assert(offsetof(EarlyLaunch, stream) == offsetof(CUlaunchConfig, hStream));
static_assert(offsetof(EarlyLaunch, attributeCount) == offsetof(CUlaunchConfig, numAttrs));
static_assert(sizeof(EarlyLaunch::Attribute) == sizeof(CUlaunchAttribute));
static_assert(offsetof(EarlyLaunch::Attribute, isAllowed) == offsetof(CUlaunchAttribute, value));
static_assert(EarlyLaunch::Attribute().programmaticSerialization ==
              CU_LAUNCH_ATTRIBUTE_PROGRAMMATIC_STREAM_SERIALIZATION);
static_assert(Takes<int, Resource *, int>::like(cuDeviceGetDevResource));
static_assert(Takes<Resource *, unsigned *, Resource *, Resource *, unsigned,
                    unsigned>::like(cuDevSmResourceSplitByCount));
static_assert(Takes<void **, void *, int, unsigned>::like(cuGreenCtxCreate));
static_assert(offsetof(Resource, multiprocessors) == offsetof(CUdevResource, sm.smCount));
static_assert(Takes<int *, int, int, int>::like(cuDeviceGetP2PAttribute));
static_assert(kNativeAtomics == CU_DEVICE_P2P_ATTRIBUTE_NATIVE_ATOMIC_SUPPORTED);
static_assert(kIoMemory == CU_MEMHOSTREGISTER_IOMEMORY);
static_assert(kAllowsRdma == CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WITH_CUDA_VMM_SUPPORTED);
static_assert(kRdmaWriteOrder == CU_DEVICE_ATTRIBUTE_GPU_DIRECT_RDMA_WRITES_ORDERING);
static_assert(kOrderedForOwner == CU_GPU_DIRECT_RDMA_WRITES_ORDERING_OWNER);
static_assert(offsetof(MemoryProperties, flags) + __builtin_ctz(kRdmaCapable) / 8 ==
              offsetof(CUmemAllocationProp, allocFlags.gpuDirectRDMACapable));
static_assert(kMaxDynamicSharedBytes == CU_FUNC_ATTRIBUTE_MAX_DYNAMIC_SHARED_SIZE_BYTES);
static_assert(kMultiprocessorResource == CU_DEV_RESOURCE_TYPE_SM);
static_assert(kIgnoreCoscheduling == CU_DEV_SM_RESOURCE_SPLIT_IGNORE_SM_COSCHEDULING);
static_assert(kGreenDefaultStream == CU_GREEN_CTX_DEFAULT_STREAM);
static_assert(kHasMulticast == CU_DEVICE_ATTRIBUTE_MULTICAST_SUPPORTED);
static_assert(offsetof(MulticastProperties, bytes) == offsetof(CUmulticastObjectProp, size));
static_assert(Takes<MemoryHandle *, const MulticastProperties *>::like(cuMulticastCreate));
static_assert(Takes<MemoryHandle, int>::like(cuMulticastAddDevice));
static_assert(Takes<MemoryHandle, size_t, char *, size_t, uint64_t>::like(cuMulticastBindAddr));
static_assert(Takes<MemoryHandle, int, size_t, size_t>::like(cuMulticastUnbind));
#else
static_assert(Takes<void *, const void *, size_t, int, Stream>::like(hipMemcpyAsync));
static_assert(Takes<int, int, uint32_t *, uint32_t *>::like(hipExtGetLinkTypeAndHopCount));
static_assert(kInfinityFabric == HSA_AMD_LINK_INFO_TYPE_XGMI);
static_assert(kInferDirection == hipMemcpyDefault);
static_assert(kUncachedMemory == hipMemAllocationTypeUncached);
#endif
