file(GLOB sources CONFIGURE_DEPENDS *.cpp products/*.cpp workloads/*.cpp)
ulna_module(cpu USES graph kernels SOURCES ${sources})
