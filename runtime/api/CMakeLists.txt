target_sources(tilewire PRIVATE gpu.cpp launch.cpp mosaic.cpp xla.cpp)
