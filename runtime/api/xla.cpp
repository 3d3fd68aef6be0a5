// The handlers through which XLA launches a Mosaic GPU kernel. XLA's foreign function interface is
// a stable C ABI, of which this file declares what it needs, so that the runtime builds without
// XLA.

#include "runtime/base/error.h"
#include "runtime/driver/cuda/saved_kernel.h"
#include "runtime/driver/reference/program.h"

#include <tilewire/mosaic_gpu.h>

#include <algorithm>
#include <utility>

namespace tilewire::xla {
namespace {

struct Extension {
  size_t size;
  int32_t type;
  Extension *next;
};

// Most structures start so.
struct Header {
  size_t size;
  Extension *extensions;
};

struct Version : Header {
  int major, minor;
};

struct Metadata {
  size_t size;
  Version version;
  uint32_t traits;
};

struct MetadataQuery {
  Extension base;
  Metadata *metadata;
};

struct Failure : Header {
  const char *message;
  int32_t code;
};

struct Disposal : Header {
  void *error;
};

struct StreamQuery : Header {
  void *context;
  void *stream;
};

struct Api : Header {
  Version version;
  const void *internal;
  void *(*createError)(Failure *);
  const void *getErrorMessage;
  void (*destroyError)(Disposal *);
  const void *registerHandler;
  void *(*getStream)(StreamQuery *);
};

struct Array : Header {
  int32_t type;
  void *data;
  int64_t rank;
  const int64_t *shape;
};

struct Arrays : Header {
  int64_t count;
  const int32_t *kinds;
  const Array *const *items;
};

struct Text {
  const char *data;
  size_t size;
};

struct Attributes : Header {
  int64_t count;
  const int32_t *kinds;
  const Text *const *names;
  const void *const *items;
};

struct CallFrame : Header {
  const Api *api;
  void *context;
  int32_t stage;
  Arrays operands, results;
  Attributes attributes;
};

constexpr uint32_t kCommandBufferCompatible = 1;
constexpr int32_t kMetadataQuery = 1, kStringAttribute = 4, kInvalidArgument = 3, kInternal = 13;

const char *elementOf(int32_t type) {
  constexpr auto kElements = std::to_array<std::pair<int32_t, const char *>>(
      {{1, "i1"},        {26, "i2"},   {27, "i2"},     {21, "i4"},       {22, "i4"},
       {2, "i8"},        {6, "i8"},    {3, "i16"},     {7, "i16"},       {4, "i32"},
       {8, "i32"},       {5, "i64"},   {9, "i64"},     {10, "f16"},      {11, "f32"},
       {12, "f64"},      {16, "bf16"}, {19, "f8E5M2"}, {20, "f8E4M3FN"}, {32, "f4E2M1FN"},
       {33, "f8E8M0FNU"}});
  for (const auto &[code, name] : kElements)
    if (code == type)
      return name;
  return "another";
}

std::string_view programOf(const CallFrame &frame) {
  const Attributes &attributes = frame.attributes;
  const auto view = [](const Text *text) { return std::string_view(text->data, text->size); };
  for (int64_t index = 0; index < attributes.count; ++index)
    if (attributes.kinds[index] == kStringAttribute && view(attributes.names[index]) == "program")
      return view(static_cast<const Text *>(attributes.items[index]));
  throw Error(Error::Invalid, "the call needs a string attribute `program`");
}

// The operands and then the results. A kernel that takes fewer works in place: it has one parameter
// for an operand and the result that aliases it.
std::vector<TilewireMosaicArray> arraysOf(const CallFrame &frame, const Signature &signature) {
  const bool worksInPlace =
      std::ssize(signature.parameters) < frame.operands.count + frame.results.count &&
      !signature.isOpenEnded;
  std::vector<TilewireMosaicArray> arrays;
  const auto add = [&](const Array &array, int32_t isWritable) {
    arrays.push_back({array.data, elementOf(array.type), array.shape,
                      static_cast<int32_t>(array.rank), isWritable});
  };
  for (const Array *operand : std::span(frame.operands.items, frame.operands.count))
    add(*operand, 0);
  for (const Array *result : std::span(frame.results.items, frame.results.count)) {
    const auto alias = std::ranges::find(arrays, result->data, &TilewireMosaicArray::data);
    const bool isAliased = alias != arrays.end();
    if (isAliased)
      alias->is_writable = 1;
    if (!isAliased || !worksInPlace)
      add(*result, 1);
  }
  return arrays;
}

void *streamOf(const CallFrame &frame) {
  StreamQuery query{{sizeof(StreamQuery), nullptr}, frame.context, nullptr};
  if (void *error = frame.api->getStream(&query)) {
    Disposal disposal{{sizeof(Disposal), nullptr}, error};
    frame.api->destroyError(&disposal);
    throw Error(Error::Invalid, "the kernel is for a GPU, but XLA has no stream for this call");
  }
  return query.stream;
}

// XLA does not say when an executable, or a graph of it, has gone. So a GPU's kernel stays loaded.
const Executable &savedKernelOf(std::string_view file) {
  static std::mutex mutex;
  static auto &kernels = *new std::map<std::string, mosaic::SavedKernel>;
  // These bytes hold the checksum of the rest.
  constexpr size_t kHeadBytes = 64;
  const std::scoped_lock lock(mutex);
  return kernels.try_emplace(concat(file.size(), file.substr(0, kHeadBytes)), file).first->second;
}

void runOnHost(const CallFrame &frame) {
  const mosaic::Program kernel(programOf(frame));
  dispatch(kernel, {.arrays = arraysOf(frame, *kernel.signature)});
}

void queueOnGpu(const CallFrame &frame) {
  const Executable &kernel = savedKernelOf(programOf(frame));
  dispatch(kernel, {.arrays = arraysOf(frame, *kernel.signature), .stream = streamOf(frame)});
}

// Answers one call of a handler. `isCapturable` says that `execute` only queues work on the stream,
// so that XLA may make it part of a graph.
void *serve(void *opaque, void (*execute)(const CallFrame &), bool isCapturable) {
  const auto &frame = *static_cast<const CallFrame *>(opaque);
  if (frame.extensions != nullptr && frame.extensions->type == kMetadataQuery) {
    Metadata &metadata = *reinterpret_cast<MetadataQuery *>(frame.extensions)->metadata;
    metadata.version = {{sizeof(Version), nullptr}, 0, 1};
    metadata.traits = isCapturable ? kCommandBufferCompatible : 0;
    return nullptr;
  }
  const std::optional<Error::Kind> kind = catchError([&] { execute(frame); });
  if (!kind)
    return nullptr;
  const bool isInvalid = kind == Error::Invalid || kind == Error::WrongType;
  Failure failure{
      {sizeof(Failure), nullptr}, lastError(), isInvalid ? kInvalidArgument : kInternal};
  return frame.api->createError(&failure);
}

} // namespace
} // namespace tilewire::xla

void *tilewire_mosaic_xla_handler(void *call_frame) {
  return tilewire::xla::serve(call_frame, tilewire::xla::runOnHost, false);
}

void *tilewire_mosaic_gpu_xla_handler(void *call_frame) {
  return tilewire::xla::serve(call_frame, tilewire::xla::queueOnGpu, true);
}
