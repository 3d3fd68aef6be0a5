// The handler of XLA's foreign function interface. The little that it needs of that stable C ABI is
// declared here, so that the runtime builds without XLA.

#include "runtime/mosaic/arguments.h"

#include <algorithm>

namespace tilewire::mosaic::xla {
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

struct Api : Header {
  Version version;
  const void *internal;
  void *(*createError)(Failure *);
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

std::string_view programOf(const Attributes &attributes) {
  const auto view = [](const Text *text) { return std::string_view(text->data, text->size); };
  for (int64_t index = 0; index < attributes.count; ++index)
    if (attributes.kinds[index] == kStringAttribute && view(attributes.names[index]) == "program")
      return view(static_cast<const Text *>(attributes.items[index]));
  throw std::invalid_argument("the call needs a string attribute `program`");
}

// A kernel that works in place has one parameter for an operand and the result that aliases it.
void execute(const CallFrame &frame) {
  const Program program(programOf(frame.attributes));
  const bool worksInPlace =
      std::ssize(program.parameters()) < frame.operands.count + frame.results.count &&
      program.kernel.number("open_ended") == 0;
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
  call(program, arrays);
}

void *failWith(const CallFrame &frame, int32_t code, const char *message) {
  Failure failure{{sizeof(Failure), nullptr}, message, code};
  return frame.api->createError(&failure);
}

} // namespace
} // namespace tilewire::mosaic::xla

void *tilewire_mosaic_xla_handler(void *call_frame) {
  using namespace tilewire::mosaic::xla;
  const auto &frame = *static_cast<const CallFrame *>(call_frame);
  if (frame.extensions != nullptr && frame.extensions->type == kMetadataQuery) {
    Metadata &metadata = *reinterpret_cast<MetadataQuery *>(frame.extensions)->metadata;
    metadata.version = {{sizeof(Version), nullptr}, 0, 1};
    metadata.traits = 0;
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
