tilewire_compiler_library(tilewire_mosaic_assemble SOURCES Assemble.cpp DEPENDS tilewire_link)

tilewire_compiler_library(tilewire_mosaic_ptx PCH
  SOURCES
    Addresses.cpp
    Boxes.cpp
    Compile.cpp
    CopyPlan.cpp
    Emitter.cpp
    Layouts.cpp
    LowerAccesses.cpp
    LowerBarriers.cpp
    LowerControl.cpp
    LowerConversions.cpp
    LowerCopies.cpp
    LowerElementwise.cpp
    LowerMovements.cpp
    LowerMultimem.cpp
    LowerPrinting.cpp
    LowerProducts.cpp
    LowerReferences.cpp
    LowerTensorMemory.cpp
    LowerTensorProducts.cpp
    Lowering.cpp
    OperandPlan.cpp
    Origins.cpp
    Peers.cpp
    ReducingLoads.cpp
    SaveKernel.cpp
    SharedOperand.cpp
    TensorLayout.cpp
    TensorMemory.cpp
    ThreadLayout.cpp
    Transforms.cpp
    Traps.cpp
    View.cpp
  DEPENDS tilewire_mosaic_assemble tilewire_mosaic_dialect)
set_target_properties(tilewire_mosaic_ptx PROPERTIES UNITY_BUILD ON UNITY_BUILD_BATCH_SIZE 0)
