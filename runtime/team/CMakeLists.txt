target_sources(tilewire PRIVATE teams.cpp)
