target_sources(tilewire PRIVATE free_list.cpp shared_memory.cpp symmetric_heap.cpp)
