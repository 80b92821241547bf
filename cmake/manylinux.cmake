# The toolchain file for wheels that need no more than glibc 2.28. scripts/wheels.sh provides the
# compilers, and names the processor in the environment, where CMake's trial builds see it too.
set(processor $ENV{ULNA_WHEEL_PROCESSOR})
cmake_path(SET build NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../build)

set(CMAKE_SYSTEM_NAME Linux)
set(CMAKE_SYSTEM_PROCESSOR ${processor})
set(CMAKE_CXX_COMPILER ${build}/manylinux/compilers/bin/${processor}-conda-linux-gnu-g++)
# Debian's headers come last, so that the C library's own are the old ones.
set(CMAKE_CXX_FLAGS_INIT "-idirafter /usr/include")
set(CMAKE_LIBRARY_PATH /usr/lib/${processor}-linux-gnu ${build}/sysroot/usr/lib/${processor}-linux-gnu)

# The C++ library of those systems is too old for C++20, and they may lack libexif.
foreach(kind EXE MODULE SHARED)
  set(CMAKE_${kind}_LINKER_FLAGS_INIT "-static-libstdc++ -pthread")
endforeach()
set(ULNA_STATIC_LIBRARIES ON)
