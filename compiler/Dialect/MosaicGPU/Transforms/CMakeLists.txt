tilewire_passes(MosaicGPU)
tilewire_compiler_library(tilewire_mosaic_transforms PCH UNITY
  SOURCES CheckTarget.cpp ExtractKernel.cpp InferLayouts.cpp InferTensorLayouts.cpp
          InferTransforms.cpp PlaceMemory.cpp RaiseInlinePTX.cpp SliceDynamicMemory.cpp
          SplitReducingLoads.cpp
  DEPENDS tilewire_mosaic_analysis tilewire_ptx_syntax)
