target_sources(tilewire PRIVATE backoff.cpp settings.cpp)
