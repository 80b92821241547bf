# Products leave their loops to the kernels, while many of the other workloads have loops of their own.
file(GLOB sources CONFIGURE_DEPENDS *.cpp products/*.cpp)
ulna_module(cpu USES graph kernels SOURCES ${sources})
file(GLOB sources CONFIGURE_DEPENDS workloads/*.cpp)
ulna_module(cpu_workloads USES cpu SOURCES ${sources})
