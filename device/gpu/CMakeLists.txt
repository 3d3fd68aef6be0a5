# The device library for GPUs, and the runtime's own kernels as images that a driver can load.

set(TILEWIRE_BITCODE_FLAGS_nvptx64 --target=nvptx64-nvidia-cuda -march=sm_80 -nogpulib
    -Xclang -target-feature -Xclang +ptx78)
set(amd_flags --target=amdgcn-amd-amdhsa -mcpu=gfx942 -nogpulib -fatomic-remote-memory
    -fatomic-fine-grained-memory)
set(TILEWIRE_BITCODE_FLAGS_amdgcn ${amd_flags} -Xclang -mcode-object-version=none)

cmake_path(GET CMAKE_CURRENT_BINARY_DIR PARENT_PATH generated)
foreach(architecture nvptx64 amdgcn)
  foreach(transport IN LISTS TILEWIRE_TRANSPORTS)
    tilewire_add_bitcode(libtilewire_device.${architecture}.${transport}.bc
      ARCHITECTURE ${architecture}
      SOURCE ../library.cpp
      FLAGS "-I${generated}" "-I${generated}/include" -fconvergent-functions -fvisibility=hidden
            -fno-strict-aliasing -Wno-unused-command-line-argument
            ${TILEWIRE_BITCODE_FLAGS_${transport}}
      DEPENDS tilewire_device_table "${header}" "${definitions}")
  endforeach()
endforeach()

function(add_stream_kernels name)
  set(output "${CMAKE_CURRENT_BINARY_DIR}/${name}")
  add_custom_command(OUTPUT "${output}"
    COMMAND "${TILEWIRE_CLANG}" -std=c++20 -O2 -Wall -Wextra -Wno-unused-parameter -ffreestanding
            -nostdlibinc -fno-exceptions -fno-rtti -fconvergent-functions ${ARGN}
            "-I${PROJECT_SOURCE_DIR}" -MD -MF "${output}.d" -MT "${output}"
            "${CMAKE_CURRENT_SOURCE_DIR}/stream_kernels.cpp" -o "${output}"
    DEPENDS stream_kernels.cpp
    DEPFILE "${output}.d"
    VERBATIM)
  string(MAKE_C_IDENTIFIER "${name}" target)
  add_custom_target(${target} ALL DEPENDS "${output}")
  install(FILES "${output}" DESTINATION tilewire/lib)
endfunction()

foreach(transport IN LISTS TILEWIRE_TRANSPORTS)
  set(flags ${TILEWIRE_BITCODE_FLAGS_${transport}})
  add_stream_kernels(tilewire_streams.${transport}.cuda ${TILEWIRE_BITCODE_FLAGS_nvptx64} ${flags} -S)
  add_stream_kernels(tilewire_streams.${transport}.hip ${amd_flags} ${flags} -nostdlib)
endforeach()

# Never built. It gives the file an entry in compile_commands.json.
add_library(tilewire_stream_kernel_sources OBJECT EXCLUDE_FROM_ALL stream_kernels.cpp)
