add_subdirectory(TritonToVIR)
add_subdirectory(VIRToLLVM)
