target_sources(tilewire PRIVATE select.cpp)

add_subdirectory(checked)
add_subdirectory(cpu)
add_subdirectory(cuda)
add_subdirectory(gpu)
add_subdirectory(hip)
add_subdirectory(reference)
