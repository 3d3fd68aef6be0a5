target_sources(tilewire PRIVATE
  c_interface.cpp
  copy_engine.cpp
  cuda_gpu.cpp
  driver.cpp
  gpu.cpp
  gpu_memory.cpp
  gpu_pe.cpp
  hip_gpu.cpp
  launch_gate.cpp
  module_cache.cpp
  stream_kernels.cpp
  wait_monitor.cpp
)
