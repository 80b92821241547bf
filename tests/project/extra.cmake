target_compile_definitions(project_test PRIVATE ULNA_ROOT="${PROJECT_SOURCE_DIR}")
