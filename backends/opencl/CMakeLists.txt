if(NOT TARGET ulna::ulna)
  cmake_minimum_required(VERSION 3.25)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "")
  project(ulna_opencl LANGUAGES CXX)
endif()
include(../gpu/plugin.cmake)
find_package(OpenCL REQUIRED)

cmake_path(SET parameters NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../gpu/parameters.hpp)
file(GLOB kernels CONFIGURE_DEPENDS kernels/*)
ulna_gpu_plugin(opencl SOURCES capabilities.cpp device.cpp memory.cpp programs.cpp queue.cpp
                KERNELS ${kernels} ${parameters} LIBRARIES OpenCL::OpenCL)
