tilewire_compiler_library(tilewire_mosaic_analysis PCH UNITY
  SOURCES CopyPlan.cpp Names.cpp OperandPlan.cpp Origins.cpp Relations.cpp View.cpp
  DEPENDS tilewire_mosaic_dialect)
