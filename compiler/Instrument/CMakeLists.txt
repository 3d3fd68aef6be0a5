tilewire_passes(Instrument)
tilewire_compiler_library(tilewire_instrument PCH
  SOURCES Instrument.cpp
  DEPENDS tilewire_triton_to_vir)
