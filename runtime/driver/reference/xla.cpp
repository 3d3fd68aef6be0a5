#include "runtime/driver/reference/xla.h"

#include "runtime/driver/reference/arguments.h"

#include <algorithm>
#include <utility>

namespace tilewire::mosaic::xla {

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

namespace {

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

void *failWith(const CallFrame &frame, int32_t code, const char *message) {
  Failure failure{{sizeof(Failure), nullptr}, message, code};
  return frame.api->createError(&failure);
}

void runOnHost(const CallFrame &frame) {
  const Program program(programOf(frame));
  call(program,
       arraysOf(frame, program.parameters().size(), program.kernel.number("open_ended") != 0));
}

} // namespace

std::string_view programOf(const CallFrame &frame) {
  const Attributes &attributes = frame.attributes;
  const auto view = [](const Text *text) { return std::string_view(text->data, text->size); };
  for (int64_t index = 0; index < attributes.count; ++index)
    if (attributes.kinds[index] == kStringAttribute && view(attributes.names[index]) == "program")
      return view(static_cast<const Text *>(attributes.items[index]));
  throw std::invalid_argument("the call needs a string attribute `program`");
}

std::vector<TilewireMosaicArray> arraysOf(const CallFrame &frame, size_t parameters,
                                          bool isOpenEnded) {
  const bool worksInPlace =
      std::cmp_less(parameters, frame.operands.count + frame.results.count) && !isOpenEnded;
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
    throw std::invalid_argument("the kernel is for a GPU, but XLA has no stream for this call");
  }
  return query.stream;
}

void *serve(void *opaque, void (*execute)(const CallFrame &), bool isCapturable) {
  const auto &frame = *static_cast<const CallFrame *>(opaque);
  if (frame.extensions != nullptr && frame.extensions->type == kMetadataQuery) {
    Metadata &metadata = *reinterpret_cast<MetadataQuery *>(frame.extensions)->metadata;
    metadata.version = {{sizeof(Version), nullptr}, 0, 1};
    metadata.traits = isCapturable ? kCommandBufferCompatible : 0;
    return nullptr;
  }
  try {
    execute(frame);
    return nullptr;
  } catch (const std::invalid_argument &error) {
    return failWith(frame, kInvalidArgument, error.what());
  } catch (const std::exception &error) {
    return failWith(frame, kInternal, error.what());
  }
}

} // namespace tilewire::mosaic::xla

void *tilewire_mosaic_xla_handler(void *call_frame) {
  return tilewire::mosaic::xla::serve(call_frame, tilewire::mosaic::xla::runOnHost, false);
}
