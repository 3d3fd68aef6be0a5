add_subdirectory(Dialect)
add_subdirectory(Link)
add_subdirectory(Target)
