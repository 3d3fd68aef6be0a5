tilewire_compiler_library(tilewire_link
  SOURCES Guard.cpp Link.cpp LinkFile.cpp Passes.cpp Signatures.cpp)
