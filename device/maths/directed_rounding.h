// Arithmetic under a rounding mode that is named at the call, for libdevice's `_rz`, `_ru` and
// `_rd` functions. Modes are numbered as in C's FLT_ROUNDS, which is the same on every CPU.

#ifndef TILEWIRE_DEVICE_MATHS_DIRECTED_ROUNDING_H
#define TILEWIRE_DEVICE_MATHS_DIRECTED_ROUNDING_H

namespace tilewire::maths {

// Clang has a builtin for this intrinsic on only some targets.
void setRounding(int mode) __asm__("llvm.set.rounding");

// Volatile operands and a volatile result pin the operation between the two changes of mode. Not
// being inlined keeps the kernel's own arithmetic from moving in between them.
template <typename Result, typename Operation, typename... Operands>
[[gnu::noinline]] Result rounded(int mode, Operation operation, volatile Operands *...operands) {
  const int previous = __builtin_flt_rounds();
  setRounding(mode);
  const volatile auto result = static_cast<Result>(operation(*operands...));
  setRounding(previous);
  return result;
}

template <typename Result, typename Source>
Result convert(Source x, int mode) {
  return rounded<Result>(mode, [](Source a) { return a; }, &x);
}

} // namespace tilewire::maths

#endif // TILEWIRE_DEVICE_MATHS_DIRECTED_ROUNDING_H
