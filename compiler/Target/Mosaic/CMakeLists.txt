tilewire_compiler_library(tilewire_mosaic_target PCH
  SOURCES Compile.cpp Kernel.cpp Placement.cpp Program.cpp Raising.cpp
  DEPENDS tilewire_mosaic_dialect tilewire_mosaic_ptx tilewire_source)
set_target_properties(tilewire_mosaic_target PROPERTIES UNITY_BUILD ON)

add_library(tilewire_mosaic_compiler SHARED CInterface.cpp)
target_link_libraries(tilewire_mosaic_compiler PRIVATE tilewire_mosaic_target)
target_link_options(tilewire_mosaic_compiler PRIVATE LINKER:--no-undefined)
set_target_properties(tilewire_mosaic_compiler PROPERTIES INSTALL_RPATH "${LLVM_LIBRARY_DIR}")
install(TARGETS tilewire_mosaic_compiler LIBRARY DESTINATION tilewire/lib)
install(FILES mosaic_compiler.h DESTINATION tilewire/include/tilewire)
