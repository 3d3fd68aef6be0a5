tilewire_dialect(MosaicGPU mosaic_gpu)
tilewire_tablegen(MosaicGPUOps.td MosaicGPUAttrs.h.inc -gen-attrdef-decls -attrdefs-dialect=mosaic_gpu)
tilewire_tablegen(MosaicGPUOps.td MosaicGPUAttrs.cpp.inc -gen-attrdef-defs -attrdefs-dialect=mosaic_gpu)
tilewire_tablegen(MosaicGPUOps.td MosaicGPUEnums.h.inc -gen-enum-decls)
tilewire_tablegen(MosaicGPUOps.td MosaicGPUEnums.cpp.inc -gen-enum-defs)

tilewire_compiler_library(tilewire_mosaic_dialect PCH UNITY
  SOURCES Kernel.cpp Layout.cpp MosaicGPU.cpp TensorLayout.cpp ThreadLayout.cpp VerifyMemory.cpp
          VerifyValues.cpp)
