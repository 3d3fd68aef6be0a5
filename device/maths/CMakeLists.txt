foreach(architecture IN LISTS TILEWIRE_CPU_ARCHITECTURES)
  tilewire_add_bitcode(libtilewire_maths.${architecture}.bc
    ARCHITECTURE ${architecture} SOURCE symbols.cpp FLAGS -fno-math-errno -ffp-contract=off)
endforeach()

# Never built. It gives the source an entry in compile_commands.json, for editors and clang-tidy.
add_library(tilewire_maths_sources OBJECT EXCLUDE_FROM_ALL symbols.cpp)
