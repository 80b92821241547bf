# Links every module into libulna.
get_property(modules GLOBAL PROPERTY ULNA_MODULES)
find_package(Threads REQUIRED)

# Sorts the modules by how they are optimised, to keep the library small.
#   small    What only reads, checks or describes a model.
#   compact  What plans and steers a run. It keeps its loops fast, but inlines only the briefest calls.
#   fast     The workloads that have loops of their own.
set(small_flags -Os)
set(compact_flags
    "$<$<CXX_COMPILER_ID:GNU>:--param=max-inline-insns-single=30;-fno-inline-functions>"
    "$<$<CXX_COMPILER_ID:GNU>:-fno-reorder-blocks-and-partition;-freorder-blocks-algorithm=simple>"
    "$<$<CXX_COMPILER_ID:GNU>:-fno-align-functions;-fno-align-jumps>")
# The first module of a group makes its precompiled header, so it mustn't depend on the others.
list(PREPEND modules ulna_base ulna_formats_common)
list(REMOVE_DUPLICATES modules)
foreach(module ${modules})
  set(group fast)
  if(CMAKE_BUILD_TYPE STREQUAL "Release")
    if(module MATCHES "^ulna_(formats_.*|c|generation|inspect|passes|tosa)$")
      set(group small)
    elseif(module MATCHES "^ulna_(base|os|memory|ops|graph|program|runtime|session|cpu)$")
      set(group compact)
    endif()
  endif()
  target_compile_options(${module} PRIVATE ${${group}_flags})

  # Kernels have flags of their own, and include next to nothing.
  if(NOT ULNA_PRECOMPILE_HEADERS OR module MATCHES "^ulna_kernels_")
    continue()
  endif()
  # A precompiled header serves only the optimisation that it was made with.
  if(${group}_owner)
    target_precompile_headers(${module} REUSE_FROM ${${group}_owner})
  else()
    set(${group}_owner ${module})
    target_precompile_headers(${module} PRIVATE <algorithm> <array> <cmath> <filesystem>
                              <functional> <map> <memory> <mutex> <numeric> <optional> <span>
                              <string> <unordered_map> <variant> <vector>
                              <absl/container/inlined_vector.h> <fmt/core.h>)
  endif()
endforeach()

# These belong with the small, though their modules don't.
function(ulna_small_sources module)
  list(TRANSFORM ARGN REPLACE ".+" "${PROJECT_SOURCE_DIR}/src/${module}/\\0.cpp")
  set_source_files_properties(${ARGN} TARGET_DIRECTORY ulna_${module} PROPERTIES
                              COMPILE_OPTIONS ${small_flags} SKIP_PRECOMPILE_HEADERS ON)
endfunction()
if(CMAKE_BUILD_TYPE STREQUAL "Release")
  ulna_small_sources(base labels parse symbols text text_files)
  ulna_small_sources(graph extract)
  ulna_small_sources(ops fields)
  ulna_small_sources(os cache_folder draft_file machine paths processor shared_library)
  ulna_small_sources(program custom watching whole_graph)
  ulna_small_sources(runtime plugins registry report substitute)
  ulna_small_sources(session foreign_files graph_builder likely_shapes loading model rehearsal save)
endif()

foreach(format ARMNN ONNX TFLITE TOSA)
  foreach(module ulna_backends ulna_session)
    target_compile_definitions(${module} PRIVATE ULNA_BUILD_${format}=$<BOOL:${ULNA_BUILD_${format}}>)
  endforeach()
endforeach()

# Joining files changes what is inlined, so the modules that a run spends its time in stay apart.
set(joined_modules ${modules})
list(FILTER joined_modules EXCLUDE REGEX "^ulna_(cpu.*|kernels.*|ops)$")
set_target_properties(${joined_modules} PROPERTIES UNITY_BUILD ${ULNA_JOIN_SOURCES})

add_library(ulna SHARED)
add_library(ulna::ulna ALIAS ulna)
target_link_libraries(ulna PRIVATE ${modules} Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(ulna PUBLIC $<BUILD_INTERFACE:${PROJECT_SOURCE_DIR}/include>)
target_compile_features(ulna PUBLIC cxx_std_20)

# The thread pool's workers are detached, so dlclose must never unmap their code. The build id
# tells caches of packed weights apart. Binding symbols all at once makes their table read-only.
target_link_options(ulna PRIVATE LINKER:-z,nodelete LINKER:-z,now LINKER:--build-id)
# Templates leave many functions with the same code, and gold can keep one of each.
include(CheckLinkerFlag)
check_linker_flag(CXX "-fuse-ld=gold;LINKER:--icf=safe" ULNA_FOLDS_IDENTICAL_CODE)
if(ULNA_FOLDS_IDENTICAL_CODE AND CMAKE_BUILD_TYPE STREQUAL "Release"
   AND CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  target_link_options(ulna PRIVATE -fuse-ld=gold LINKER:--icf=safe)
endif()
# With a copy of the C++ library in each binary, they must still share one record of the exceptions
# that are in flight.
if(ULNA_STATIC_LIBRARIES)
  set(exception_record __cxa_get_globals*)
endif()
ulna_exports_namespace(ulna 4ulna ulna_* ${exception_record})
set_target_properties(ulna PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib
                                      SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

# The same code with its private symbols in reach, for tests and benchmarks.
add_library(ulna_internals STATIC EXCLUDE_FROM_ALL)
target_link_libraries(ulna_internals PUBLIC ${modules} Threads::Threads ${CMAKE_DL_LIBS})

# Hidden helpers for text, files and numbers, which the programs around the library borrow.
# From an archive, the linker takes only those that libulna doesn't export.
add_library(ulna_helpers STATIC $<FILTER:$<TARGET_OBJECTS:ulna_ops>,INCLUDE,portable_math>)
target_link_libraries(ulna_helpers PUBLIC ulna_base ulna_os)
