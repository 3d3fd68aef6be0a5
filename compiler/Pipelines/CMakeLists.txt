tilewire_compiler_library(tilewire_pipelines PCH UNITY
  SOURCES Compile.cpp CPU.cpp
  DEPENDS tilewire_codegen tilewire_import tilewire_instrument tilewire_vir_to_llvm)
