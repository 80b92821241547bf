# The back ends that are part of libulna. The others are plug-ins.
add_subdirectory(cpu/kernels)
add_subdirectory(cpu)
add_subdirectory(reference)
add_subdirectory(tosa)
ulna_module(backends USES cpu reference tosa SOURCES built_in.cpp)
