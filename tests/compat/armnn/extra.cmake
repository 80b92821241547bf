# It sees only what a program would.
set_target_properties(armnn_test PROPERTIES LINK_LIBRARIES "ulna::armnn;GTest::gmock;GTest::gtest_main")
target_compile_definitions(armnn_test PRIVATE ULNA_DEMO="${PROJECT_SOURCE_DIR}/examples/demo")

# The example is built outside the tree. This puts it before our warnings and clang-tidy too.
add_library(example_armnn OBJECT ${PROJECT_SOURCE_DIR}/examples/armnn/classify.cpp)
target_link_libraries(example_armnn PRIVATE ulna::armnn)
