# It comes before the drivers, and passes every call on unless ULNA_TEST_DEVICE says otherwise.
add_library(driver_layer SHARED ${folder}/layer/gl_layer.cpp ${folder}/layer/cl_layer.cpp)
target_link_libraries(driver_layer PRIVATE -Wl,--no-as-needed GLESv2 OpenCL)
set_target_properties(driver_layer PROPERTIES CXX_VISIBILITY_PRESET default)
target_link_libraries(devices_test PRIVATE driver_layer ulna_gles_objects ulna_opencl_objects)

function(ulna_device_test name backend filter)
  add_test(NAME devices@${name} COMMAND devices_test --gtest_brief=1 --gtest_filter=${filter})
  set_tests_properties(devices@${name} PROPERTIES
                       ENVIRONMENT "ULNA_TEST_BACKEND=${backend};ULNA_TEST_DEVICE=${name}")
endfunction()
ulna_device_test(llvmpipe gles *)
ulna_device_test(minimum gles *)
ulna_device_test(truncating gles *Operators*:Numerics.Quant*)
ulna_device_test(mali opencl *)
ulna_device_test(adreno opencl *)
ulna_device_test(discrete opencl Device.*:Products/*conv)

# Built here so that the compiler and the linter see it. The packaging tests run it.
add_library(example_gles OBJECT ${PROJECT_SOURCE_DIR}/examples/gles/own_buffers.cpp)
target_link_libraries(example_gles PRIVATE ulna::ulna)
