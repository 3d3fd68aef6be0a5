add_subdirectory(Link)
