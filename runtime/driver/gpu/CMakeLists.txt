target_sources(tilewire PRIVATE
  copy_engine.cpp
  driver.cpp
  gpu.cpp
  gpu_memory.cpp
  gpu_network.cpp
  gpu_pe.cpp
  launch_gate.cpp
  module_cache.cpp
  multicast.cpp
  stream_kernels.cpp
  trap_record.cpp
  wait_monitor.cpp
)
