tilewire_compiler_library(tilewire_link UNITY
  SOURCES Context.cpp Link.cpp LinkFile.cpp Signatures.cpp
  DEPENDS tilewire_source)
