tilewire_passes(MosaicToNVVM)
tilewire_compiler_library(tilewire_mosaic_to_nvvm PCH UNITY
  SOURCES Addresses.cpp Builder.cpp Emitter.cpp LegalizeForLLVM.cpp LowerAccesses.cpp
          LowerBarriers.cpp LowerControl.cpp LowerConversions.cpp LowerCopies.cpp
          LowerElementwise.cpp LowerMovements.cpp LowerPeers.cpp LowerPrinting.cpp LowerProducts.cpp
          LowerReferences.cpp LowerTensorMemory.cpp LowerTensorProducts.cpp Traps.cpp
  DEPENDS tilewire_mosaic_analysis)
