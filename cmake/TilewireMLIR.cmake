# Finds LLVM and MLIR, and defines how the compiler's libraries and TableGen files are built.

find_package(MLIR 22.1 REQUIRED CONFIG HINTS /usr/lib/llvm-22/lib/cmake/mlir)
find_program(TILEWIRE_TBLGEN mlir-tblgen HINTS "${LLVM_TOOLS_BINARY_DIR}" REQUIRED)

add_library(tilewire_llvm INTERFACE)
target_include_directories(tilewire_llvm SYSTEM INTERFACE
  ${LLVM_INCLUDE_DIRS} ${MLIR_INCLUDE_DIRS} "${PROJECT_BINARY_DIR}")
if(TILEWIRE_STATIC_LLVM)
  # MLIR's own targets would bring in the shared LLVM. The linker takes only what is used.
  file(GLOB archives "${LLVM_LIBRARY_DIR}/libMLIR*.a" "${LLVM_LIBRARY_DIR}/libLLVM*.a")
  if(NOT archives MATCHES "libMLIRIR" OR NOT archives MATCHES "libLLVMCore")
    message(FATAL_ERROR "${LLVM_LIBRARY_DIR} has no static LLVM and MLIR. "
      "Build with -DTILEWIRE_STATIC_LLVM=OFF, or pip's -Ccmake.define.TILEWIRE_STATIC_LLVM=OFF.")
  endif()
  target_link_libraries(tilewire_llvm INTERFACE
    "$<LINK_GROUP:RESCAN,${archives}>" ZLIB::ZLIB zstd::libzstd_shared)
  target_link_options(tilewire_llvm INTERFACE LINKER:--gc-sections)
else()
  target_link_libraries(tilewire_llvm INTERFACE MLIR LLVM)
endif()
# Compiling a kernel spends its time inside LLVM, so our own passes favour a quick build.
target_compile_options(tilewire_llvm INTERFACE $<$<CONFIG:Release>:-O1>)

add_custom_target(tilewire_generated)

# tilewire_tablegen(<file.td> <output> <mlir-tblgen flags>...)
function(tilewire_tablegen source output)
  set(path "${CMAKE_CURRENT_BINARY_DIR}/${output}")
  list(TRANSFORM MLIR_INCLUDE_DIRS PREPEND -I OUTPUT_VARIABLE includes)
  add_custom_command(OUTPUT "${path}"
    COMMAND "${TILEWIRE_TBLGEN}" ${ARGN} ${includes} "-I${PROJECT_SOURCE_DIR}" --write-if-changed
            "${CMAKE_CURRENT_SOURCE_DIR}/${source}" -o "${path}" -d "${path}.d"
    DEPENDS "${source}"
    DEPFILE "${path}.d")
  cmake_path(RELATIVE_PATH path BASE_DIRECTORY "${PROJECT_BINARY_DIR}" OUTPUT_VARIABLE relative)
  string(MAKE_C_IDENTIFIER "generate_${relative}" target)
  add_custom_target(${target} DEPENDS "${path}")
  add_dependencies(tilewire_generated ${target})
endfunction()

# tilewire_passes(<Group>) declares the passes of this folder's Passes.td, and register<Group>Passes.
function(tilewire_passes group)
  tilewire_tablegen(Passes.td Passes.h.inc -gen-pass-decls -name ${group})
endfunction()

# tilewire_compiler_library(<name> [PCH] [UNITY] SOURCES <files>... [DEPENDS <libraries>...])
# PCH reuses the precompiled MLIR headers; a library that needs only LLVM leaves it out.
# UNITY compiles the files as one, so that the headers are read once.
function(tilewire_compiler_library name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "PCH;UNITY" "" "SOURCES;DEPENDS")
  add_library(${name} STATIC ${arg_SOURCES})
  target_link_libraries(${name} PUBLIC ${arg_DEPENDS} tilewire_llvm)
  add_dependencies(${name} tilewire_generated)
  set_target_properties(${name} PROPERTIES UNITY_BUILD ${arg_UNITY} UNITY_BUILD_BATCH_SIZE 0)
  if(arg_PCH)
    target_precompile_headers(${name} REUSE_FROM tilewire_pch)
  endif()
endfunction()

file(CONFIGURE OUTPUT "${PROJECT_BINARY_DIR}/pch.cpp" CONTENT "")
add_library(tilewire_pch OBJECT "${PROJECT_BINARY_DIR}/pch.cpp")
target_link_libraries(tilewire_pch PUBLIC tilewire_llvm)
target_precompile_headers(tilewire_pch PRIVATE
  <llvm/ADT/TypeSwitch.h>
  <mlir/Dialect/Arith/IR/Arith.h>
  <mlir/Dialect/LLVMIR/LLVMDialect.h>
  <mlir/Dialect/Math/IR/Math.h>
  <mlir/Dialect/SCF/IR/SCF.h>
  <mlir/IR/BuiltinOps.h>
  <mlir/IR/DialectImplementation.h>
  <mlir/IR/IRMapping.h>
  <mlir/IR/Matchers.h>
  <mlir/IR/PatternMatch.h>
  <mlir/IR/TypeUtilities.h>
  <mlir/Interfaces/FunctionInterfaces.h>
  <mlir/Pass/Pass.h>)
