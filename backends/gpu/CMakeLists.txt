# What the GPU back ends share. It sees Ulna's public headers alone, and no driver's.
file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_library(ulna_gpu STATIC ${sources})
target_include_directories(ulna_gpu PUBLIC .. $<TARGET_PROPERTY:ulna::ulna,INTERFACE_INCLUDE_DIRECTORIES>)
target_compile_features(ulna_gpu PUBLIC cxx_std_20)
set_target_properties(ulna_gpu PROPERTIES UNITY_BUILD "${ULNA_JOIN_SOURCES}")
