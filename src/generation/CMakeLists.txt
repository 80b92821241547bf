ulna_module(generation USES session)
# Unlike the rest of the module, it goes through the whole vocabulary for each token.
set_source_files_properties(sampler.cpp PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O2>
                                                   SKIP_PRECOMPILE_HEADERS ON)
