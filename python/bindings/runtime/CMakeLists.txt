tilewire_python_extension(_runtime
  SOURCES
    kernel_arguments.cpp
    launcher.cpp
    module.cpp
  DEPENDS tilewire
)
