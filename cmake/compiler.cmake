set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "" FORCE)
endif()
# -O3 doubles the build time, and the kernels are vectorised and unrolled by hand.
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")

find_program(CCACHE ccache)
if(CCACHE AND NOT CMAKE_CXX_COMPILER_LAUNCHER)
  # Without the sloppiness, ccache passes over every file that uses a precompiled header. Without the
  # depend mode, it preprocesses each new file an extra time.
  set(CMAKE_CXX_COMPILER_LAUNCHER env CCACHE_SLOPPINESS=pch_defines,time_macros CCACHE_DEPEND=1
                                  ${CCACHE})
endif()

# Integer results are the same bits everywhere only if no compiler fuses a multiply with an add.
add_compile_options(-ffp-contract=off -fno-math-errno -ffunction-sections -fdata-sections)
add_link_options(-Wl,--gc-sections)

add_compile_options(-Wall -Wextra -Wshadow -Wno-sign-compare -Wno-missing-field-initializers)
if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
  # GCC 12 reports these inside std::string, std::variant and its own intrinsics.
  add_compile_options(-Wno-restrict -Wno-maybe-uninitialized -Wno-psabi)
else()
  # ccache may hand back a precompiled header that was made at another time.
  add_compile_options("SHELL:-Xclang -fno-pch-timestamp")
  # Clang reports that GCC 12's std::stable_sort uses a deprecated part of its own library.
  add_compile_options(-Wno-deprecated-declarations)
endif()
if(ULNA_WARNINGS_AS_ERRORS)
  add_compile_options(-Werror)
endif()

if(CMAKE_SIZEOF_VOID_P EQUAL 4)
  # Or the C library fails on large files, large inode numbers and dates from 2038 on.
  add_compile_definitions(_FILE_OFFSET_BITS=64 _TIME_BITS=64)
endif()

# A board may run 32-bit programs on a 64-bit kernel, and then names the kernel's processor.
set(ULNA_ARCHITECTURE ${CMAKE_SYSTEM_PROCESSOR})
if(CMAKE_SYSTEM_PROCESSOR MATCHES "^(arm|aarch64)" AND CMAKE_SIZEOF_VOID_P EQUAL 4)
  set(ULNA_ARCHITECTURE armv7)
  set(ULNA_ARMV7_KERNEL_FLAGS -march=armv7-a -mfpu=neon)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # NEON takes denormals as zero, as kernels do anyway, so GCC uses it for floats only under the
    # first flag. The next four take back the other liberties that it grants.
    list(APPEND ULNA_ARMV7_KERNEL_FLAGS -funsafe-math-optimizations -fno-associative-math
         -fno-reciprocal-math -fsigned-zeros -ftrapping-math)
    # Scheduling ahead of register allocation hoists so many loads that tiles spill.
    list(APPEND ULNA_ARMV7_KERNEL_FLAGS -fno-schedule-insns)
  endif()
endif()

if(ULNA_SANITIZERS)
  add_compile_options(-fsanitize=${ULNA_SANITIZERS} -fno-sanitize-recover=all
                      -fno-omit-frame-pointer)
  add_link_options(-fsanitize=${ULNA_SANITIZERS})
  # The checks keep loops from being vectorised, as their pragmas ask.
  add_compile_options($<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>)
endif()
