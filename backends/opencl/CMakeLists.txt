# Like any plug-in, this meets Ulna only through its public interface. With ../gpu, it also builds
# as a project of its own, against an installed Ulna.
if(NOT TARGET ulna::ulna)
  cmake_minimum_required(VERSION 3.25)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "")
  project(ulna_opencl LANGUAGES CXX)
  find_package(ulna REQUIRED)
  set(CMAKE_POSITION_INDEPENDENT_CODE ON)
  set(CMAKE_CXX_VISIBILITY_PRESET hidden)
endif()
find_package(OpenCL REQUIRED)
add_subdirectory(../gpu gpu)

# The kernels are compiled on the user's device, so the library holds their text.
file(GLOB kernel_files CONFIGURE_DEPENDS kernels/* ../gpu/parameters.hpp)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernel_files})
foreach(kernel_file ${kernel_files})
  cmake_path(GET kernel_file STEM name)
  file(READ ${kernel_file} content)
  string(APPEND KERNEL_SOURCES "  if (name == \"${name}\") return R\"source(${content})source\";\n")
endforeach()
configure_file(sources.cpp.in sources.cpp @ONLY)

add_library(ulna_opencl_objects OBJECT device.cpp memory.cpp programs.cpp queue.cpp
                                       ${CMAKE_CURRENT_BINARY_DIR}/sources.cpp)
target_link_libraries(ulna_opencl_objects PUBLIC ulna_gpu OpenCL::OpenCL)

add_library(ulna_opencl MODULE plugin.cpp)
target_link_libraries(ulna_opencl PRIVATE ulna_opencl_objects ulna::ulna)
target_link_options(ulna_opencl PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined)
set_target_properties(ulna_opencl PROPERTIES OUTPUT_NAME opencl PREFIX "" INSTALL_RPATH $ORIGIN/..
                                             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/ulna)
install(TARGETS ulna_opencl LIBRARY DESTINATION lib/ulna COMPONENT runtime)

if(NOT PROJECT_NAME STREQUAL "ulna_opencl")
  ulna_exports(ulna_opencl ulna_plugin_*)
  set_target_properties(ulna_opencl_objects PROPERTIES UNITY_BUILD ${ULNA_JOIN_SOURCES})
  if(ULNA_PRECOMPILE_HEADERS)
    target_precompile_headers(ulna_gpu REUSE_FROM ulna_base)
    target_precompile_headers(ulna_opencl_objects REUSE_FROM ulna_base)
  endif()
endif()
