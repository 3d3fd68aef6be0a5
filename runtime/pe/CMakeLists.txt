target_sources(tilewire PRIVATE current.cpp device.cpp host_platform.cpp kernel_thread.cpp membership.cpp
                                pe.cpp symmetric_heap.cpp teams.cpp watchdog.cpp)
tilewire_add_runtime_test(pe_test test/network_routing_test.cpp)
