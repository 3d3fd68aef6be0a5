tilewire_compiler_library(tilewire_analysis PCH
  SOURCES Indexing.cpp IntegerFacts.cpp
  DEPENDS tilewire_dialects)
