// The form in which the compiler hands a Mosaic GPU kernel to reference execution. It is text, so
// that it can be an attribute of an XLA custom call. A space ends each number.
//
//   program   = magic, version, checksum of the rest, list<type>, list<index of a value's type>, op
//   type      = kind, element, words, list<size>, list<stride>
//   op        = name, place, list<operand>, list<result>, list<attribute>, list<region>
//   attribute = name, text, list<number>
//   region    = list<argument>, list<op>
//
// A list or a text starts with its length. Operations and attributes keep their names from MLIR,
// and a number in an attribute is an integer or the bits of a float. The outermost operation is
// `kernel`, and the arguments of its region are the kernel's parameters.

#ifndef TILEWIRE_ABI_MOSAIC_PROGRAM_H
#define TILEWIRE_ABI_MOSAIC_PROGRAM_H

#include <cstdint>
#include <string_view>

namespace tilewire::mosaic {

inline constexpr std::string_view kProgramMagic = "tilewire-mosaic ";
inline constexpr int64_t kProgramVersion = 1;

// A value is a number of 64-bit words, each with one element.
enum class ValueKind : uint8_t {
  // A scalar, a vector or a structure, of which each thread has its own.
  Thread,
  // A vector of the whole warpgroup.
  Tile,
  // A memref of each thread, as three words: a pointer, an offset and a placement.
  Reference,
  // A parameter of which the module says nothing.
  Unknown,
};

// FNV-1a.
constexpr int64_t checksum(std::string_view text) {
  uint64_t hash = 0xcbf29ce484222325;
  for (const char letter : text)
    hash = (hash ^ static_cast<uint8_t>(letter)) * 0x100000001b3;
  return static_cast<int64_t>(hash);
}

} // namespace tilewire::mosaic

#endif // TILEWIRE_ABI_MOSAIC_PROGRAM_H
