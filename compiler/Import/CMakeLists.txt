tilewire_compiler_library(tilewire_source SOURCES Source.cpp Text.cpp DEPENDS tilewire_mosaic_plain)
tilewire_compiler_library(tilewire_import PCH
  SOURCES Dialects.cpp
  DEPENDS tilewire_mosaic_dialect tilewire_source tilewire_triton tilewire_vir)
