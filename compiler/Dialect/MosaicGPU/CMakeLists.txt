tilewire_dialect(MosaicGPU mosaic_gpu)
tilewire_tablegen(MosaicGPUOps.td MosaicGPUAttrs.h.inc -gen-attrdef-decls -attrdefs-dialect=mosaic_gpu)
tilewire_tablegen(MosaicGPUOps.td MosaicGPUAttrs.cpp.inc -gen-attrdef-defs -attrdefs-dialect=mosaic_gpu)
tilewire_tablegen(MosaicGPUOps.td MosaicGPUEnums.h.inc -gen-enum-decls)
tilewire_tablegen(MosaicGPUOps.td MosaicGPUEnums.cpp.inc -gen-enum-defs)

tilewire_compiler_library(tilewire_mosaic_plain SOURCES Layout.cpp Versions.cpp)
tilewire_compiler_library(tilewire_mosaic_dialect PCH
  SOURCES MosaicGPU.cpp VerifyMemory.cpp VerifyValues.cpp
  DEPENDS tilewire_mosaic_plain)
set_target_properties(tilewire_mosaic_plain tilewire_mosaic_dialect PROPERTIES UNITY_BUILD ON)
