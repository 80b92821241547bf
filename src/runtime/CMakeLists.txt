ulna_module(runtime USES graph)
# After runtime.hpp, GCC would say that an enumerator in its header shadows the constant `none`.
set_source_files_properties(epilogue.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
