tilewire_compiler_library(tilewire_source SOURCES Source.cpp DEPENDS tilewire_mosaic_plain)

tilewire_compiler_library(tilewire_codegen
  SOURCES CodeGen.cpp KernelEntry.cpp Libcalls.cpp Loader.cpp SystemFunctions.cpp Target.cpp
  DEPENDS tilewire_link ${CMAKE_DL_LIBS})

tilewire_compiler_library(tilewire_compile PCH
  SOURCES Compile.cpp
  DEPENDS tilewire_codegen tilewire_pipelines tilewire_source)

add_subdirectory(Mosaic)
add_subdirectory(MosaicPTX)
