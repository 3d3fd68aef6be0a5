include "compiler/Dialect/MosaicGPU/IR/KernelPass.td"

def ConvertToReference : KernelPass<"convert-mosaic-to-reference",
    "Add the attributes that reference execution needs, and refuse the types that it cannot hold">;
