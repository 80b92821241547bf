find_package(OpenCL REQUIRED)

# The kernels are compiled on the user's device, so the library holds their text.
file(GLOB kernel_files CONFIGURE_DEPENDS kernels/*)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${kernel_files})
foreach(kernel_file ${kernel_files})
  cmake_path(GET kernel_file STEM name)
  file(READ ${kernel_file} content)
  string(APPEND KERNEL_SOURCES "  if (name == \"${name}\") return R\"source(${content})source\";\n")
endforeach()
configure_file(driver/sources.cpp.in sources.cpp @ONLY)

file(GLOB sources CONFIGURE_DEPENDS backend.cpp fusion.cpp driver/*.cpp operators/*.cpp)
add_library(ulna_opencl_objects OBJECT ${sources} ${CMAKE_CURRENT_BINARY_DIR}/sources.cpp)
target_include_directories(ulna_opencl_objects PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(ulna_opencl_objects PUBLIC ulna_base OpenCL::OpenCL)
if(ULNA_PRECOMPILE_HEADERS)
  target_precompile_headers(ulna_opencl_objects REUSE_FROM ulna_base)
endif()

# Like any plug-in, it meets libulna only through the public interface.
add_library(ulna_opencl MODULE plugin.cpp)
target_link_libraries(ulna_opencl PRIVATE ulna_opencl_objects ulna::ulna ulna_helpers)
target_link_options(ulna_opencl PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined)
ulna_exports(ulna_opencl ulna_plugin_*)
set_target_properties(ulna_opencl PROPERTIES OUTPUT_NAME opencl PREFIX "" INSTALL_RPATH $ORIGIN/..
                                             LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/ulna)
install(TARGETS ulna_opencl LIBRARY DESTINATION lib/ulna COMPONENT runtime)
