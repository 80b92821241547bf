# ulna_module(<name> [USES <module>...] [SOURCES <file>...]) makes the object library ulna_<name>,
# which becomes part of libulna. By default its sources are all the .cpp files under this folder.
function(ulna_module name)
  cmake_parse_arguments(ARG "" "" "USES;SOURCES" ${ARGN})
  if(NOT ARG_SOURCES)
    file(GLOB_RECURSE ARG_SOURCES CONFIGURE_DEPENDS *.cpp)
  endif()
  add_library(ulna_${name} OBJECT ${ARG_SOURCES})
  target_include_directories(ulna_${name} PUBLIC ${PROJECT_SOURCE_DIR}/include
                                                 ${PROJECT_SOURCE_DIR}/src ${PROJECT_SOURCE_DIR})
  list(TRANSFORM ARG_USES PREPEND ulna_)
  target_link_libraries(ulna_${name} PUBLIC ${ARG_USES})
  set_property(GLOBAL APPEND PROPERTY ULNA_MODULES ulna_${name})
endfunction()

# ulna_schema(<module> <file>.fbs [<flatc option>...]) lets a module include <<file>_generated.h>.
function(ulna_schema name schema)
  cmake_path(GET schema STEM stem)
  set(generated ${CMAKE_CURRENT_BINARY_DIR}/${stem}_generated.h)
  add_custom_command(OUTPUT ${generated} DEPENDS ${CMAKE_CURRENT_SOURCE_DIR}/${schema}
                     COMMAND ${FLATC} --cpp ${ARGN} -o ${CMAKE_CURRENT_BINARY_DIR}
                             ${CMAKE_CURRENT_SOURCE_DIR}/${schema})
  target_sources(ulna_${name} PRIVATE ${generated})
  target_include_directories(ulna_${name} SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
endfunction()
