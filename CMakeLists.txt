cmake_minimum_required(VERSION 3.25)
project(ulna VERSION 0.1.0 LANGUAGES CXX
        DESCRIPTION "Runs trained neural networks on the device at hand")

option(ULNA_BUILD_ARMNN "Read Arm NN's files" ON)
option(ULNA_BUILD_CLI "Build the ulna command" ON)
option(ULNA_BUILD_COMPAT "Build the LiteRT delegate, and the layers for Arm NN's programs" ON)
option(ULNA_BUILD_FUZZERS "Build the programs that feed it damaged files" OFF)
option(ULNA_BUILD_GLES "Build the gles plug-in" ON)
option(ULNA_BUILD_ONNX "Read ONNX files" ON)
option(ULNA_BUILD_OPENCL "Build the opencl plug-in" ON)
option(ULNA_BUILD_PYTHON "Build the Python package" OFF)
option(ULNA_BUILD_TESTS "Build the C++ tests" OFF)
option(ULNA_BUILD_TFLITE "Read TFLite files" ON)
option(ULNA_BUILD_TOSA "Read and write TOSA files, and build the tosa back end" ON)
option(ULNA_JOIN_SOURCES "Compile all but the arithmetic several files at a time" ON)
option(ULNA_PRECOMPILE_HEADERS "Parse the standard headers once for the whole library" ON)
option(ULNA_WARNINGS_AS_ERRORS "Stop at the first compiler warning" OFF)
set(ULNA_SANITIZERS "" CACHE STRING "What to pass to -fsanitize=, such as address,undefined")

include(cmake/compiler.cmake)
include(cmake/dependencies.cmake)
include(cmake/exports.cmake)
include(cmake/modules.cmake)

add_subdirectory(src)
add_subdirectory(backends)
add_subdirectory(bindings/c)
include(cmake/library.cmake)

if(ULNA_BUILD_GLES)
  add_subdirectory(backends/gles)
endif()

if(ULNA_BUILD_OPENCL)
  add_subdirectory(backends/opencl)
endif()

if(ULNA_BUILD_COMPAT)
  add_subdirectory(compat)
endif()

if(ULNA_BUILD_CLI)
  add_subdirectory(cli)
endif()

if(ULNA_BUILD_PYTHON)
  add_subdirectory(bindings/python python)
endif()

if(ULNA_BUILD_TESTS)
  enable_testing()
  add_subdirectory(tests)
  add_subdirectory(bench)
endif()

if(ULNA_BUILD_FUZZERS)
  add_subdirectory(tests/fuzz)
endif()

include(cmake/install.cmake)
include(cmake/package.cmake)
