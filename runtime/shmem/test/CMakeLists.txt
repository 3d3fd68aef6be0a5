add_executable(shmem_test atomics.c collectives.c main.c memory.c rma.c teams.c waits.c)
target_link_libraries(shmem_test PRIVATE tilewire_shmem Threads::Threads)
target_compile_options(shmem_test PRIVATE -O0)
foreach(pes 1 2 3 8)
  add_test(NAME shmem_test_${pes}_pes COMMAND tilewire-run ${pes} 240 $<TARGET_FILE:shmem_test>)
endforeach()
if(TILEWIRE_WITH_LIBFABRIC AND TILEWIRE_LIBFABRIC_INCLUDE)
  foreach(path proxy cautious)
    add_test(NAME shmem_test_${path} COMMAND tilewire-run 3 240 $<TARGET_FILE:shmem_test>)
    set_tests_properties(shmem_test_${path} PROPERTIES
      ENVIRONMENT "TILEWIRE_TRANSPORT=network;TILEWIRE_NETWORK_PATH=${path}")
  endforeach()
  # Enough PEs for the trees to have two levels.
  add_test(NAME shmem_test_trees COMMAND tilewire-run 11 240 $<TARGET_FILE:shmem_test> collectives)
  set_tests_properties(shmem_test_trees PROPERTIES ENVIRONMENT TILEWIRE_TRANSPORT=network)
endif()

# Programs that are built against the installed package. This target gives clang-tidy their flags.
set(programs benchmarks/launch/overhead.c benchmarks/shmem/measure.c examples/shmem/histogram.c
    tests/gpu/posting_program.cpp tests/launch/kernels.c tests/shmem/misuse.c)
list(TRANSFORM programs PREPEND "${PROJECT_SOURCE_DIR}/")
add_library(runtime_users OBJECT EXCLUDE_FROM_ALL ${programs})
target_link_libraries(runtime_users PRIVATE tilewire_shmem)
