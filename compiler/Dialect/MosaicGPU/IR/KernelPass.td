include "compiler/Support/PassBase.td"

class KernelPass<string flag, string what> : PassBase<flag, "::tilewire::mosaic::KernelPass"> {
  let summary = what;
}
