cmake_minimum_required(VERSION 3.25)
project(histogram LANGUAGES C)

find_package(Tilewire REQUIRED)
add_executable(histogram histogram.c)
target_link_libraries(histogram PRIVATE Tilewire::shmem)
