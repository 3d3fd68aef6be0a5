target_sources(tilewire PRIVATE c_interface.cpp gpu_kernel.cpp saved_kernel.cpp)
