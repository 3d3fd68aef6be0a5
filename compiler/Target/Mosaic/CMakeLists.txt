tilewire_passes(MosaicTarget)
tilewire_compiler_library(tilewire_mosaic_target PCH UNITY
  SOURCES WriteGpuKernel.cpp WriteProgram.cpp
  DEPENDS tilewire_link tilewire_mosaic_to_reference)
