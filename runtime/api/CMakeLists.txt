target_sources(tilewire PRIVATE gpu.cpp mosaic.cpp xla.cpp)
