target_sources(tilewire PRIVATE cuda_gpu.cpp launch.cpp saved_kernel.cpp)
