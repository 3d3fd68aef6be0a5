target_sources(tilewire PRIVATE hip_gpu.cpp)
