// Reads the fields of the stored formats: abi/mosaic_program.h and abi/mosaic_gpu_kernel.h.

#ifndef TILEWIRE_RUNTIME_EXECUTABLE_STORED_READER_H
#define TILEWIRE_RUNTIME_EXECUTABLE_STORED_READER_H

#include "abi/mosaic_program.h"
#include "runtime/base/error.h"

#include <charconv>
#include <vector>

namespace tilewire {

// Each function throws Error::Invalid if the file does not have what it reads.
class StoredReader {
public:
  // Reads up to the checksum, and verifies it. `kind` describes a file that has this `magic`.
  StoredReader(std::string_view file, std::string_view magic, int64_t version, const char *kind) {
    if (!file.starts_with(magic))
      throw Error(Error::Invalid, "this is not ", kind, ", or it is damaged");
    rest = file.substr(magic.size());
    if (const int64_t found = number(); found != version)
      throw Error(Error::Invalid, "the saved kernel has format version ", found,
                  ", but this Tilewire reads version ", version, ". Compile it again.");
    const int64_t sum = number();
    require(sum == mosaic::checksum(rest));
  }

  static void require(bool isIntact) {
    if (!isIntact)
      throw Error(Error::Invalid, "the saved kernel is damaged or cut short");
  }

  int64_t number() {
    int64_t value = 0;
    const auto [end, error] = std::from_chars(rest.begin(), rest.end(), value);
    require(error == std::errc() && end != rest.end() && *end == ' ');
    rest = {end + 1, rest.end()};
    return value;
  }

  // The length of a list or a text, which cannot exceed that of the rest of the file.
  size_t length() {
    const int64_t count = number();
    require(count >= 0 && count <= std::ssize(rest));
    return count;
  }

  std::string text() {
    const size_t count = length();
    std::string value(rest.substr(0, count));
    rest.remove_prefix(count);
    return value;
  }

  std::vector<int64_t> numbers() {
    std::vector<int64_t> values(length());
    for (int64_t &value : values)
      value = number();
    return values;
  }

private:
  std::string_view rest;
};

} // namespace tilewire

#endif // TILEWIRE_RUNTIME_EXECUTABLE_STORED_READER_H
