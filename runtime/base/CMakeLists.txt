target_sources(tilewire PRIVATE backoff.cpp error.cpp settings.cpp)
