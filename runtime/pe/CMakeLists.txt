target_sources(tilewire PRIVATE current.cpp host_platform.cpp pe.cpp roster.cpp settings.cpp
                                watchdog.cpp)
