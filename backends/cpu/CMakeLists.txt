file(GLOB sources CONFIGURE_DEPENDS *.cpp products/*.cpp steps/*.cpp)
ulna_module(cpu USES graph kernels SOURCES ${sources})
