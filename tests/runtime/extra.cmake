target_link_libraries(runtime_test PRIVATE counting_new)
set_source_files_properties(runtime/execution_test.cpp PROPERTIES
                            COMPILE_DEFINITIONS ULNA_SOURCE_DIR="${PROJECT_SOURCE_DIR}")

# The example is built outside the tree. This puts it before our warnings and clang-tidy too.
add_library(example_plugin OBJECT ${PROJECT_SOURCE_DIR}/examples/plugin/backend.cpp)
target_link_libraries(example_plugin PRIVATE ulna::ulna)
