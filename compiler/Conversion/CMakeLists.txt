add_subdirectory(ExpandMath)
add_subdirectory(TritonToVIR)
add_subdirectory(VIRToLLVM)

tilewire_compiler_library(tilewire_pipelines PCH
  SOURCES Pipelines.cpp
  DEPENDS tilewire_triton_to_vir tilewire_vir_to_llvm)
