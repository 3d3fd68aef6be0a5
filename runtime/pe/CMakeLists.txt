target_sources(tilewire PRIVATE current.cpp host_platform.cpp pe.cpp roster.cpp symmetric_heap.cpp
                                teams.cpp watchdog.cpp)
tilewire_add_runtime_test(pe_test test/network_routing_test.cpp)
