target_sources(tilewire PRIVATE
  c_interface.cpp
  copy_engine.cpp
  cuda_gpu.cpp
  driver.cpp
  gpu.cpp
  gpu_memory.cpp
  gpu_network.cpp
  gpu_pe.cpp
  hip_gpu.cpp
  launch_gate.cpp
  module_cache.cpp
  multicast.cpp
  stream_kernels.cpp
  trap_record.cpp
  wait_monitor.cpp
)
# It gives the names of cuda_gpu.cpp other values.
set_source_files_properties(hip_gpu.cpp TARGET_DIRECTORY tilewire
  PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
