// Atomics on floating-point numbers, built on those of the integers that hold their bits.

#ifndef TILEWIRE_DEVICE_CORE_REAL_ATOMIC_H
#define TILEWIRE_DEVICE_CORE_REAL_ATOMIC_H

#include "device/core/atomic.h"

namespace tilewire::device {

// The unsigned integer that holds a value of 4 or 8 bytes.
template <class T>
TILEWIRE_INLINE auto bitsOf(T value) {
  if constexpr (sizeof(T) == 4)
    return __builtin_bit_cast(uint32_t, value);
  else
    return __builtin_bit_cast(uint64_t, value);
}

template <class T>
TILEWIRE_INLINE auto *bitsAt(T *address) {
  return reinterpret_cast<decltype(bitsOf(*address)) *>(address);
}

// For the operations that only move bits: fetch and swap.
template <class Platform, class T>
TILEWIRE_INLINE T fetchBits(Platform platform, AtomicOp op, T *dest, T value, Route route) {
  return __builtin_bit_cast(T, fetchAtomic(platform, op, bitsAt(dest), bitsOf(value), {}, route));
}

template <class Platform, class T>
TILEWIRE_INLINE void postBits(Platform platform, AtomicOp op, T *dest, T value, Route route) {
  postAtomic(platform, op, bitsAt(dest), bitsOf(value), route);
}

template <class Platform, class T>
TILEWIRE_INLINE T fetchAddReal(Platform platform, T *dest, T value, Route route) {
  auto add = [value](auto bits) { return bitsOf(__builtin_bit_cast(T, bits) + value); };
  return __builtin_bit_cast(T, fetchComputed(platform, bitsAt(dest), route, add));
}

// The 16-bit formats convert in integer code, since a processor without them would call a library
// that the kernel may not have. Both round to nearest, ties to even.

struct BFloat16 {
  static TILEWIRE_INLINE float widen(uint16_t bits) {
    return __builtin_bit_cast(float, uint32_t{bits} << 16);
  }

  static TILEWIRE_INLINE uint16_t narrow(float value) {
    const uint32_t bits = bitsOf(value);
    return __builtin_isnan(value) ? 0x7fc0 : (bits + 0x7fff + (bits >> 16 & 1)) >> 16;
  }
};

struct Half {
  static TILEWIRE_INLINE float widen(uint16_t bits) {
    const uint32_t rest = bits & 0x7fff;
    // A subnormal is scaled as an integer, which works where float subnormals are flushed.
    const float magnitude =
        rest < 0x400
            ? static_cast<float>(rest) * 0x1p-24f
            : __builtin_bit_cast(float, (rest << 13) + ((rest < 0x7c00 ? 112u : 224u) << 23));
    return bits == rest ? magnitude : -magnitude;
  }

  static TILEWIRE_INLINE uint16_t narrow(float value) {
    const uint32_t sign = bitsOf(value) >> 16 & 0x8000;
    const float magnitude = __builtin_fabsf(value);
    if (!(magnitude < 0x1p16f))
      return sign | (__builtin_isnan(value) ? 0x7e00 : 0x7c00);
    // Beside one half, a float's last place is a half's smallest subnormal.
    if (magnitude < 0x1p-14f)
      return sign | (bitsOf(magnitude + 0.5f) - bitsOf(0.5f));
    const uint32_t bits = bitsOf(magnitude) - (112u << 23);
    return sign | (bits + 0xfff + (bits >> 13 & 1)) >> 13;
  }
};

// A float has over twice the digits of either format, so rounding the sum twice does no harm.
template <class Format, class Platform>
TILEWIRE_INLINE uint16_t fetchAddNarrow(Platform platform, uint16_t *dest, uint16_t value,
                                        Route route) {
  return fetchComputed(platform, dest, route, [value](uint16_t bits) {
    return Format::narrow(Format::widen(bits) + Format::widen(value));
  });
}

} // namespace tilewire::device

#endif // TILEWIRE_DEVICE_CORE_REAL_ATOMIC_H
