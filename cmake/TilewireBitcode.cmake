# Builds freestanding C++ into LLVM bitcode with clang, whatever compiler builds the rest.

include_guard(GLOBAL)

set(llvm_hints /usr/lib/llvm-22/bin "${LLVM_TOOLS_BINARY_DIR}")
find_program(TILEWIRE_CLANG NAMES clang-22 clang HINTS ${llvm_hints})

if(TILEWIRE_BUILD_COMPILER OR TILEWIRE_BUILD_PYTHON)
  set(bitcode_by_default ON)
else()
  set(bitcode_by_default OFF)
endif()
option(TILEWIRE_BUILD_BITCODE "Build the libraries that link into kernels, which needs clang and LLVM"
       ${bitcode_by_default})

if(TILEWIRE_BUILD_BITCODE)
  find_package(LLVM 22.1 CONFIG HINTS /usr/lib/llvm-22/lib/cmake/llvm)
  if(NOT TILEWIRE_CLANG OR NOT LLVM_FOUND)
    message(FATAL_ERROR "Bitcode needs clang and LLVM 22. "
                        "Install them, or configure with -DTILEWIRE_BUILD_BITCODE=OFF.")
  endif()
  add_executable(portable-bitcode "${PROJECT_SOURCE_DIR}/tools/portable-bitcode.cpp")
  target_include_directories(portable-bitcode SYSTEM PRIVATE ${LLVM_INCLUDE_DIRS})
  target_link_libraries(portable-bitcode PRIVATE
    "$<IF:$<TARGET_EXISTS:LLVM>,LLVM,LLVMBitWriter;LLVMIRReader>")
endif()

set(TILEWIRE_CPU_ARCHITECTURES x86_64 aarch64 riscv64)
set(TILEWIRE_BITCODE_FLAGS_x86_64 --target=x86_64-unknown-linux-gnu -fPIC)
set(TILEWIRE_BITCODE_FLAGS_aarch64 --target=aarch64-unknown-linux-gnu -fPIC)
set(TILEWIRE_BITCODE_FLAGS_riscv64 --target=riscv64-unknown-linux-gnu -march=rv64gc -fPIC)

# tilewire_add_bitcode(<file name> ARCHITECTURE <name> SOURCE <file> [FLAGS <flag>...]
#                      [DEPENDS <file or target>...])
# Installs the result in tilewire/lib. It names no CPU and no features, so it inlines into a kernel
# for any processor of the architecture, and it is left for that kernel's pipeline to vectorise.
function(tilewire_add_bitcode name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "ARCHITECTURE;SOURCE" "FLAGS;DEPENDS")
  cmake_path(ABSOLUTE_PATH arg_SOURCE)
  set(output "${CMAKE_CURRENT_BINARY_DIR}/${name}")
  add_custom_command(OUTPUT "${output}"
    COMMAND ${CMAKE_CXX_COMPILER_LAUNCHER} "${TILEWIRE_CLANG}" -x c++ -std=c++20 -O2 -Wall -Wextra
            -Wno-unused-parameter -ffreestanding -nostdlibinc -fno-exceptions -fno-rtti
            -fno-stack-protector -fno-vectorize -fno-slp-vectorize -fno-unroll-loops
            ${TILEWIRE_BITCODE_FLAGS_${arg_ARCHITECTURE}} ${arg_FLAGS} "-I${PROJECT_SOURCE_DIR}"
            -MD -MF "${output}.d" -MT "${output}" -S -emit-llvm "${arg_SOURCE}" -o "${output}.ll"
    COMMAND portable-bitcode "${output}.ll" "${output}"
    DEPENDS "${arg_SOURCE}" portable-bitcode ${arg_DEPENDS}
    BYPRODUCTS "${output}.ll"
    DEPFILE "${output}.d"
    COMMENT "Building bitcode ${name}"
    VERBATIM)
  string(MAKE_C_IDENTIFIER "${name}" target)
  add_custom_target(${target} ALL DEPENDS "${output}")
  install(FILES "${output}" DESTINATION tilewire/lib)
endfunction()
