tilewire_compiler_library(tilewire_triton_to_vir PCH
  SOURCES
    AffineForms.cpp
    Carried.cpp
    Combine.cpp
    Demand.cpp
    Dot.cpp
    Instrument.cpp
    LowerScalars.cpp
    LowerTensors.cpp
    Memory.cpp
    NestElements.cpp
    NestLoops.cpp
    OneByOne.cpp
    Origins.cpp
    Plan.cpp
    Rows.cpp
    RuntimeCalls.cpp
    Storage.cpp
    Streaming.cpp
    Tensors.cpp
    TritonToVIR.cpp
    View.cpp
  DEPENDS tilewire_analysis tilewire_expand_math tilewire_triton_transforms)
