add_subdirectory(Link)
add_subdirectory(Target)
