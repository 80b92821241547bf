cmake_minimum_required(VERSION 3.16)
project(own_buffers LANGUAGES CXX)

find_package(ulna REQUIRED)

add_executable(own_buffers own_buffers.cpp)
target_link_libraries(own_buffers PRIVATE ulna::ulna EGL GLESv2)
