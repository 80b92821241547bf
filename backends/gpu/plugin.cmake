# Builds a GPU back end. Like any plug-in, it meets Ulna only through the public interface, so with
# this folder it also builds as a project of its own, against an installed Ulna.
if(NOT TARGET ulna::ulna)
  find_package(ulna REQUIRED)
  set(CMAKE_POSITION_INDEPENDENT_CODE ON)
  set(CMAKE_CXX_VISIBILITY_PRESET hidden)
endif()
if(NOT TARGET ulna_gpu)
  add_subdirectory(${CMAKE_CURRENT_LIST_DIR} gpu)
endif()

# The KERNELS are compiled on the user's device, so the library holds their text.
function(ulna_gpu_plugin id)
  cmake_parse_arguments(ARG "" "" "SOURCES;KERNELS;LIBRARIES" ${ARGN})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARG_KERNELS})
  foreach(kernel_file ${ARG_KERNELS})
    cmake_path(GET kernel_file STEM name)
    file(READ ${kernel_file} content)
    string(APPEND KERNEL_SOURCES "  if (name == \"${name}\") return R\"source(${content})source\";\n")
  endforeach()
  configure_file(${CMAKE_CURRENT_FUNCTION_LIST_DIR}/sources.cpp.in sources.cpp @ONLY)

  add_library(ulna_${id}_objects OBJECT ${ARG_SOURCES} ${CMAKE_CURRENT_BINARY_DIR}/sources.cpp)
  target_link_libraries(ulna_${id}_objects PUBLIC ulna_gpu ${ARG_LIBRARIES})

  add_library(ulna_${id} MODULE plugin.cpp)
  target_link_libraries(ulna_${id} PRIVATE ulna_${id}_objects ulna::ulna)
  target_link_options(ulna_${id} PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined)
  set_target_properties(ulna_${id} PROPERTIES OUTPUT_NAME ${id} PREFIX "" INSTALL_RPATH $ORIGIN/..
                                              LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib/ulna)
  install(TARGETS ulna_${id} LIBRARY DESTINATION lib/ulna COMPONENT runtime)

  if(PROJECT_NAME STREQUAL "ulna")
    ulna_exports(ulna_${id} ulna_plugin_*)
    set_target_properties(ulna_${id}_objects PROPERTIES UNITY_BUILD ${ULNA_JOIN_SOURCES})
    if(ULNA_PRECOMPILE_HEADERS)
      target_precompile_headers(ulna_gpu REUSE_FROM ulna_base)
      target_precompile_headers(ulna_${id}_objects REUSE_FROM ulna_base)
    endif()
  endif()
endfunction()
