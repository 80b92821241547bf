if(NOT TARGET ulna::ulna)
  cmake_minimum_required(VERSION 3.25)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "")
  project(ulna_gles LANGUAGES CXX)
endif()
include(../gpu/plugin.cmake)
include(parameters.cmake)
find_package(Threads REQUIRED)
find_library(EGL_LIBRARY EGL REQUIRED)
find_library(GLES_LIBRARY GLESv2 REQUIRED)
find_path(GLES_HEADERS GLES3/gl31.h REQUIRED)

file(GLOB kernels CONFIGURE_DEPENDS kernels/*)
ulna_gpu_plugin(gles SOURCES application.cpp device.cpp displays.cpp gl_thread.cpp memory.cpp programs.cpp queue.cpp
                KERNELS ${kernels} ${CMAKE_CURRENT_BINARY_DIR}/parameters.glsl
                LIBRARIES ${EGL_LIBRARY} ${GLES_LIBRARY} Threads::Threads)
target_include_directories(ulna_gles_objects SYSTEM PUBLIC ${GLES_HEADERS})
