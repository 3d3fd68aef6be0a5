tilewire_compiler_library(tilewire_mosaic_target PCH
  SOURCES Compile.cpp Kernel.cpp Placement.cpp Program.cpp Raising.cpp
  DEPENDS tilewire_mosaic_dialect tilewire_mosaic_ptx tilewire_import)
set_target_properties(tilewire_mosaic_target PROPERTIES UNITY_BUILD ON)
