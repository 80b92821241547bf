find_package(GTest REQUIRED)

# This tree mirrors the source. Each folder of *_test.cpp files is one program, named <folder>_test.
file(GLOB_RECURSE folders CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} *_test.cpp)
list(TRANSFORM folders REPLACE "/[^/]*$" "")
list(REMOVE_DUPLICATES folders)
if(CMAKE_CROSSCOMPILING OR NOT ULNA_BUILD_OPENCL OR NOT ULNA_BUILD_GLES)
  list(REMOVE_ITEM folders backends/gpu backends/devices)
endif()

if(NOT ULNA_BUILD_COMPAT)
  list(REMOVE_ITEM folders compat/armnn)
endif()

# Helpers for every folder, and the cases that every back end must get right.
file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp backends/table/*.cpp)
add_library(test_support STATIC ${support_sources})
target_link_libraries(test_support PUBLIC ulna_internals GTest::gmock)
# Optimising GoogleTest's macros takes far longer than running them.
target_compile_options(test_support PRIVATE -O0)

# Apart from the other helpers, so that only the programs that ask for it lose the usual one.
add_library(counting_new OBJECT support/counting/allocations.cpp)
target_include_directories(counting_new PUBLIC ${PROJECT_SOURCE_DIR})

if(ULNA_ARCHITECTURE STREQUAL "armv7")
  # Every core with NEON gets the same kernels, and this one has the fewest other extensions.
  set(emulated_processors cortex-a9)
else()
  set(emulated_processors cortex-a53 cortex-a76 max)
endif()

function(ulna_test name)
  if(NOT CMAKE_CROSSCOMPILING_EMULATOR)
    add_test(NAME ${name} COMMAND ${name}_test --gtest_brief=1)
    return()
  endif()
  foreach(processor ${emulated_processors})
    # QEMU aborts when a forked child starts a thread.
    add_test(NAME ${name}@${processor} COMMAND ${name}_test --gtest_brief=1 --gtest_filter=-*Forked*)
    set_tests_properties(${name}@${processor} PROPERTIES ENVIRONMENT QEMU_CPU=${processor})
  endforeach()
endfunction()

foreach(folder ${folders})
  cmake_path(GET folder FILENAME name)
  file(GLOB sources CONFIGURE_DEPENDS ${folder}/*.cpp)
  add_executable(${name}_test ${sources})
  target_link_libraries(${name}_test PRIVATE test_support GTest::gtest_main)
  target_compile_options(${name}_test PRIVATE -O0)
  if(name MATCHES "^(base|ops|passes)$")
    # Their files are so short that parsing GoogleTest again for each would take most of the time.
    set_target_properties(${name}_test PROPERTIES UNITY_BUILD ${ULNA_JOIN_SOURCES})
  endif()
  ulna_test(${name})
  include(${folder}/extra.cmake OPTIONAL)
endforeach()
