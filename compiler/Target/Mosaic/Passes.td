include "compiler/Dialect/MosaicGPU/IR/KernelPass.td"

def WriteProgram : KernelPass<"mosaic-write-program",
    "Replace the kernel by the program for reference execution, in `mosaic_gpu.program`">;

def WriteGpuKernel : ModulePass<"mosaic-write-gpu-kernel",
    "Replace the lowered kernel by its saved form, with PTX, in `mosaic_gpu.program`"> {
  let options = [
    Option<"ptxas", "ptxas", "std::string", "", "The path of ptxas. Without it there is no cubin">,
    Option<"libdevice", "libdevice", "std::string", "", "The path of libdevice.10.bc">];
}
