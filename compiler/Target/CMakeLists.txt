tilewire_compiler_library(tilewire_codegen UNITY
  SOURCES CodeGen.cpp KernelEntry.cpp Libcalls.cpp SystemFunctions.cpp Target.cpp
  DEPENDS tilewire_link)

add_subdirectory(Mosaic)
