add_library(fuzz_support STATIC damage.cpp exercise.cpp)
target_link_libraries(fuzz_support PUBLIC ulna::ulna ulna_helpers)

add_executable(damaged_copies damaged_copies.cpp)
target_link_libraries(damaged_copies PRIVATE fuzz_support)
if(ULNA_SANITIZERS)
  target_compile_definitions(damaged_copies PRIVATE ULNA_SANITIZED)
endif()

# Other builds only compile the targets, which puts them before our warnings and clang-tidy.
function(ulna_fuzzer format)
  if(ULNA_SANITIZERS MATCHES "fuzzer")
    add_executable(${format}_fuzzer ${ARGN})
    target_link_options(${format}_fuzzer PRIVATE -fsanitize=fuzzer)
  else()
    add_library(${format}_fuzzer OBJECT ${ARGN})
  endif()
  target_link_libraries(${format}_fuzzer PRIVATE fuzz_support)
endfunction()

foreach(format armnn onnx tflite tosa ulna)
  ulna_fuzzer(${format} model_fuzzer.cpp)
  target_compile_definitions(${format}_fuzzer PRIVATE ULNA_FORMAT="${format}")
endforeach()

ulna_fuzzer(npy npy_fuzzer.cpp ${PROJECT_SOURCE_DIR}/cli/files/npy.cpp)
target_include_directories(npy_fuzzer PRIVATE ${PROJECT_SOURCE_DIR}/cli)

if(ULNA_SANITIZERS MATCHES "fuzzer")
  # Following the branches of arithmetic on tensors costs most of the time, and finds nothing.
  get_property(kernels GLOBAL PROPERTY ULNA_MODULES)
  list(FILTER kernels INCLUDE REGEX "kernels_")
  foreach(target ${kernels} fuzz_support)
    target_compile_options(${target} PRIVATE -fno-sanitize=fuzzer-no-link)
  endforeach()
endif()
