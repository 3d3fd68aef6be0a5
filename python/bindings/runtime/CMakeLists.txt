tilewire_python_extension(_runtime
  SOURCES
    gpu.cpp
    job.cpp
    kernel_arguments.cpp
    launcher.cpp
    module.cpp
  DEPENDS tilewire
)
