tilewire_compiler_library(tilewire_analysis PCH UNITY
  SOURCES Indexing.cpp IntegerFacts.cpp Origins.cpp WrittenArguments.cpp
  DEPENDS tilewire_triton)
