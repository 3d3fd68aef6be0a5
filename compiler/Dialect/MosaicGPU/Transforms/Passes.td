include "compiler/Dialect/MosaicGPU/IR/KernelPass.td"

def ExtractKernel : ModulePass<"mosaic-extract-kernel",
    "Turn the host's function and its `gpu.launch` into the one function that every thread runs"> {
  let dependentDialects = ["::mlir::func::FuncDialect", "::tilewire::mosaic::MosaicGPUDialect"];
}

def SliceDynamicMemory : KernelPass<"mosaic-slice-dynamic-memory",
    "Replace `gpu.dynamic_shared_memory` and its views by slices of known size">;

def CheckTarget : KernelPass<"mosaic-check-target",
    "Refuse what a GPU cannot run, and record the GPU on the kernel"> {
  let options = [Option<"target", "target", "std::string", [{"sm_90a"}], "The GPU">];
}

def SplitReducingLoads : KernelPass<"mosaic-split-reducing-loads",
    "Turn a load of tensor memory that also reduces into a load and a reduction"> {
  let dependentDialects = ["::mlir::math::MathDialect", "::mlir::vector::VectorDialect"];
}

def InferTensorLayouts : KernelPass<"mosaic-infer-tensor-layouts",
    "Give each reference to tensor memory a layout">;

def InferTransforms : KernelPass<"mosaic-infer-transforms",
    "Tile and swizzle the shared memory that tensor cores read">;

def PlaceMemory : KernelPass<"mosaic-place-memory",
    "Give each buffer its address and the order of its elements">;

def InferLayouts : KernelPass<"mosaic-infer-layouts",
    "Say which thread holds which elements of each vector">;

def AvoidBankConflicts : KernelPass<"mosaic-avoid-bank-conflicts",
    "Swizzle the row-major buffers whose vector accesses would wait for one bank">;

def RaiseInlinePTX : KernelPass<"mosaic-raise-inline-ptx",
    "Replace inline PTX by the operation of `nvvm` that it spells"> {
  let dependentDialects = ["::mlir::NVVM::NVVMDialect"];
}
