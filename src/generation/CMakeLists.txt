ulna_module(generation USES session)
# Nearly all library templates that run once.
set_source_files_properties(folder.cpp PROPERTIES COMPILE_OPTIONS -Os SKIP_PRECOMPILE_HEADERS ON)
