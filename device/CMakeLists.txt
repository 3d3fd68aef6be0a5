include(TilewireBitcode)
if(NOT TILEWIRE_BUILD_BITCODE)
  return()
endif()

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter)

set(header "${CMAKE_CURRENT_BINARY_DIR}/include/tilewire/device.h")
set(definitions "${CMAKE_CURRENT_BINARY_DIR}/definitions.inc")
set(metadata "${CMAKE_CURRENT_BINARY_DIR}/device_abi.json")
add_custom_command(OUTPUT "${header}" "${definitions}" "${metadata}"
  COMMAND Python::Interpreter -B "${CMAKE_CURRENT_SOURCE_DIR}/table/generate.py"
          "${header}" "${definitions}" "${metadata}"
  DEPENDS table/generate.py table/table.py table/native.toml table/mori.toml table/nvshmem.toml
  COMMENT "Generating from the ABI table")
add_custom_target(tilewire_device_table DEPENDS "${header}" "${definitions}" "${metadata}")
install(FILES "${header}" DESTINATION tilewire/include/tilewire)
install(FILES "${metadata}" DESTINATION tilewire/lib)

set(TILEWIRE_TRANSPORTS p2p network)
set(TILEWIRE_BITCODE_FLAGS_network -DTILEWIRE_NETWORK)
foreach(architecture IN LISTS TILEWIRE_CPU_ARCHITECTURES)
  foreach(transport IN LISTS TILEWIRE_TRANSPORTS)
    tilewire_add_bitcode(libtilewire_device.${architecture}.${transport}.bc
      ARCHITECTURE ${architecture}
      SOURCE library.cpp
      FLAGS "-I${CMAKE_CURRENT_BINARY_DIR}" "-I${CMAKE_CURRENT_BINARY_DIR}/include"
            ${TILEWIRE_BITCODE_FLAGS_${transport}}
      DEPENDS tilewire_device_table "${header}" "${definitions}")
  endforeach()
endforeach()

# The checker runs only on the machine that has the compiler.
if(CMAKE_SYSTEM_PROCESSOR IN_LIST TILEWIRE_CPU_ARCHITECTURES)
  tilewire_add_bitcode(libtilewire_device.${CMAKE_SYSTEM_PROCESSOR}.check.bc
    ARCHITECTURE ${CMAKE_SYSTEM_PROCESSOR}
    SOURCE library.cpp
    FLAGS -DTILEWIRE_CHECKED "-I${CMAKE_CURRENT_BINARY_DIR}" "-I${CMAKE_CURRENT_BINARY_DIR}/include"
    DEPENDS tilewire_device_table "${header}" "${definitions}")
endif()

# Never built. It gives the library an entry in compile_commands.json, for editors and clang-tidy.
add_library(tilewire_device_sources OBJECT EXCLUDE_FROM_ALL library.cpp)
target_include_directories(tilewire_device_sources SYSTEM PRIVATE
  "${CMAKE_CURRENT_BINARY_DIR}" "${CMAKE_CURRENT_BINARY_DIR}/include")
add_dependencies(tilewire_device_sources tilewire_device_table)

add_subdirectory(gpu)
add_subdirectory(maths)
