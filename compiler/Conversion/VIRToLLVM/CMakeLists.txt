tilewire_compiler_library(tilewire_vir_to_llvm PCH
  SOURCES
    DefineArithmetic.cpp
    ExpandSetVL.cpp
    ExpandTranspose.cpp
    KernelInterface.cpp
    Lanes.cpp
    Step.cpp
    StepMemory.cpp
    StepWidths.cpp
    VIRToLLVM.cpp
  DEPENDS tilewire_dialects)
