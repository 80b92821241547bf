# Read by CPack. Works out a .deb's dependencies from its binaries, as dpkg-shlibdeps does for a
# native build alone.

set(package_of_libEGL libegl1)
set(package_of_libexif libexif12)
set(package_of_libgcc_s libgcc-s1)
set(package_of_libGLESv2 libgles2)
set(package_of_libOpenCL "ocl-icd-libopencl1 | libopencl1")

# The first GCC to have each version of the C++ library's symbols.
set(gcc_of_3.4.29 11)
set(gcc_of_3.4.30 12)
set(gcc_of_3.4.31 13.1)
set(gcc_of_3.4.32 13.2)
set(gcc_of_3.4.33 14)
set(gcc_of_3.4.34 15)

function(read_binaries result)
  execute_process(COMMAND ${CMAKE_COMMAND} -E env LC_ALL=C ${CPACK_ULNA_READELF} --dynamic
                          --version-info ${ARGN}
                  OUTPUT_VARIABLE listing COMMAND_ERROR_IS_FATAL ANY)
  set(${result} "${listing}" PARENT_SCOPE)
endfunction()

function(newest_version result listing family)
  string(REGEX MATCHALL "Name: ${family}_[0-9.]+" versions "${listing}")
  list(TRANSFORM versions REPLACE ".*_" "")
  list(SORT versions COMPARE NATURAL)
  list(GET versions -1 newest)
  set(${result} ${newest} PARENT_SCOPE)
endfunction()

# Those of the needed libraries that are neither Ulna's own nor the languages' runtimes.
function(other_packages result listing)
  string(REPLACE "Shared library: [" "needs:" listing "${listing}")
  string(REGEX MATCHALL "needs:[^.]+" libraries "${listing}")
  list(TRANSFORM libraries REPLACE "needs:" "")
  list(REMOVE_DUPLICATES libraries)
  list(FILTER libraries EXCLUDE REGEX "^(ld-linux.*|lib(c|dl|m|pthread|rt|stdc\\+\\+|ulna.*))$")
  set(packages "")
  foreach(library ${libraries})
    if(NOT DEFINED package_of_${library})
      message(FATAL_ERROR "Add the package of ${library} to ${CMAKE_CURRENT_FUNCTION_LIST_FILE}")
    endif()
    list(APPEND packages ${package_of_${library}})
  endforeach()
  set(${result} ${packages} PARENT_SCOPE)
endfunction()

if(NOT CPACK_GENERATOR STREQUAL "DEB")
  return()
endif()

file(GLOB core ${CPACK_ULNA_BUILD}/bin/ulna ${CPACK_ULNA_BUILD}/lib/*.so)
file(GLOB plugins ${CPACK_ULNA_BUILD}/lib/ulna/*.so)
read_binaries(core_listing ${core})
read_binaries(whole_listing ${core} ${plugins})

newest_version(glibc "${whole_listing}" GLIBC)
newest_version(glibcxx "${whole_listing}" GLIBCXX)
if(NOT DEFINED gcc_of_${glibcxx})
  message(FATAL_ERROR "Add the GCC of GLIBCXX_${glibcxx} to ${CMAKE_CURRENT_LIST_FILE}")
endif()
other_packages(required "${core_listing}")
list(JOIN required ", " others)
set(CPACK_DEBIAN_PACKAGE_DEPENDS
    "libc6 (>= ${glibc}), libstdc++6 (>= ${gcc_of_${glibcxx}}), ${others}")

# Ulna runs without its plug-ins' drivers, and opens the libraries for sound only when it reads some.
other_packages(optional "${whole_listing}")
list(REMOVE_ITEM optional ${required})
list(APPEND optional libsndfile1 libsoxr0)
list(JOIN optional ", " CPACK_DEBIAN_PACKAGE_RECOMMENDS)
