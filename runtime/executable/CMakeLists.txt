target_sources(tilewire PRIVATE dispatch.cpp signature.cpp)
