# The one library that holds the compiler and LLVM.
add_library(tilewire_compiler SHARED Compiler.cpp Loader.cpp Opt.cpp Worker.cpp)
target_link_libraries(tilewire_compiler PRIVATE
  tilewire_mosaic_pipelines tilewire_pipelines ${CMAKE_DL_LIBS})
target_link_options(tilewire_compiler PRIVATE
  LINKER:--no-undefined "LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/exports.map")
if(NOT TILEWIRE_STATIC_LLVM)
  set_target_properties(tilewire_compiler PROPERTIES INSTALL_RPATH "${LLVM_LIBRARY_DIR}")
endif()

add_library(tilewire_mosaic_compiler SHARED MosaicC.cpp)
target_include_directories(tilewire_mosaic_compiler SYSTEM PRIVATE ${MLIR_INCLUDE_DIRS})
target_link_libraries(tilewire_mosaic_compiler PRIVATE tilewire_compiler)
set_target_properties(tilewire_mosaic_compiler PROPERTIES INSTALL_RPATH "$ORIGIN")

install(TARGETS tilewire_compiler tilewire_mosaic_compiler LIBRARY DESTINATION tilewire/lib)
install(FILES mosaic_compiler.h DESTINATION tilewire/include/tilewire)
