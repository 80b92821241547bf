# It sees only what a program would.
set_target_properties(armnn_test PROPERTIES LINK_LIBRARIES "ulna::armnn;GTest::gmock;GTest::gtest_main")
target_compile_definitions(armnn_test PRIVATE ULNA_DEMO="${PROJECT_SOURCE_DIR}/examples/demo")

# The example is built outside the tree. This puts it before our warnings and clang-tidy too.
add_library(example_armnn OBJECT ${PROJECT_SOURCE_DIR}/examples/armnn/classify.cpp)
target_link_libraries(example_armnn PRIVATE ulna::armnn)

# The oldest language that Arm NN's programs use. The first is also built against Arm NN itself.
foreach(program layers newer_layers)
  add_executable(armnn_${program} ${CMAKE_CURRENT_LIST_DIR}/programs/${program}.cpp)
  target_link_libraries(armnn_${program} PRIVATE ulna::armnn)
  target_compile_options(armnn_${program} PRIVATE -O0)
  set_target_properties(armnn_${program} PROPERTIES CXX_STANDARD 14)
endforeach()
