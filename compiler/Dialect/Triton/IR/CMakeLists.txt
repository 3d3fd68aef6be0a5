tilewire_dialect(Triton tt)
tilewire_compiler_library(tilewire_triton PCH SOURCES Barrier.cpp Triton.cpp Verify.cpp)
