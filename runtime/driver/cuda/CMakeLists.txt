target_sources(tilewire PRIVATE c_interface.cpp cuda_gpu.cpp gpu_kernel.cpp peers.cpp
                                saved_kernel.cpp xla_handler.cpp)
