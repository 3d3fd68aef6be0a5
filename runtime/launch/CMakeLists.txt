target_sources(tilewire PRIVATE job_hooks.cpp)
