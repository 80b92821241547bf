ulna_module(kernels USES os SOURCES blockwise.cpp isa.cpp)

# ulna_kernels(<isa> [FLAGS <flag>...] [SOURCES <file>...] [ALSO <file>...]) compiles files of generic/,
# by default all that every processor can use, into the namespace of one instruction set. isa.cpp says
# when it may be used.
function(ulna_kernels isa)
  cmake_parse_arguments(ARG "" "" "FLAGS;SOURCES;ALSO" ${ARGN})
  if(NOT ARG_SOURCES)
    file(GLOB ARG_SOURCES CONFIGURE_DEPENDS generic/*.cpp)
    list(FILTER ARG_SOURCES EXCLUDE REGEX "(byte|bfloat16)_dots")
  endif()
  ulna_module(kernels_${isa} SOURCES ${ARG_SOURCES} ${ARG_ALSO})
  target_compile_definitions(ulna_kernels_${isa} PRIVATE ULNA_ISA=${isa})
  target_compile_options(ulna_kernels_${isa} PRIVATE ${ARG_FLAGS} -fopenmp-simd)
endfunction()

# What gains from an instruction that sums products of bytes.
set(bytes generic/byte_dots.cpp generic/integer_strips.cpp)

# It returns a vector wider than the portable set has, but only from a function that is inlined.
set_source_files_properties(generic/integer_strips.cpp PROPERTIES
                            COMPILE_OPTIONS $<$<CXX_COMPILER_ID:Clang>:-Wno-psabi>)

ulna_kernels(portable)
# Unrolled, the portable transforms are very long, and spill all the same.
set_source_files_properties(generic/winograd.cpp PROPERTIES COMPILE_DEFINITIONS
                            $<$<STREQUAL:$<TARGET_PROPERTY:NAME>,ulna_kernels_portable>:ULNA_ROLLED>)

if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mbmi2 -mf16c)
  set(avx512 ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl -mprefer-vector-width=512)
  # GCC 12 warns of the undefined vectors in its own intrinsics.
  list(APPEND avx512 -Wno-uninitialized)
  # This interleaves the formulas of several vectors, which hides their latency.
  set_source_files_properties(generic/float_maps.cpp PROPERTIES COMPILE_OPTIONS
                              "$<$<CXX_COMPILER_ID:GNU>:-fschedule-insns;-fsched-pressure>")
  file(GLOB x86 CONFIGURE_DEPENDS x86/*.cpp)
  ulna_kernels(avx2 FLAGS ${avx2} ALSO ${x86})
  ulna_kernels(avxvnni FLAGS ${avx2} -mavxvnni SOURCES ${bytes} generic/short_dots.cpp)
  ulna_kernels(avx512 FLAGS ${avx512} ALSO ${x86})
  ulna_kernels(avx512vnni FLAGS ${avx512} -mavx512vnni
               SOURCES ${bytes} generic/short_dots.cpp)
  ulna_kernels(avx512bf16 FLAGS ${avx512} -mavx512bf16 SOURCES generic/bfloat16_dots.cpp)
  ulna_kernels(amx FLAGS ${avx512} -mavx512vnni -mamx-tile -mamx-int8 -mamx-bf16
               SOURCES amx/tile_dots.cpp)
elseif(ULNA_ARCHITECTURE STREQUAL "armv7")
  ulna_kernels(neon FLAGS -DULNA_ARMV7 ${ULNA_ARMV7_KERNEL_FLAGS})
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(neon -DULNA_NEON)
  if(CMAKE_CXX_COMPILER_ID STREQUAL "GNU")
    # Scheduling ahead of register allocation hoists so many loads that tiles spill.
    list(APPEND neon -fno-schedule-insns)
    # Each epilogue ends with the same loads, which must stay among its arithmetic.
    list(APPEND neon -fno-crossjumping -fno-tree-tail-merge)
    # After each short loop, this would work out afresh where its pointers have got to.
    list(APPEND neon -fno-tree-scev-cprop)
  endif()
  ulna_kernels(neon FLAGS ${neon} ALSO aarch64/pair_dots.cpp)
  ulna_kernels(dotprod FLAGS ${neon} -march=armv8.2-a+dotprod SOURCES ${bytes})
  ulna_kernels(i8mm FLAGS ${neon} -march=armv8.2-a+dotprod+i8mm SOURCES ${bytes})
  ulna_kernels(fp16 FLAGS ${neon} -march=armv8.2-a+fp16 SOURCES aarch64/float16_dots.cpp)
  ulna_kernels(bf16 FLAGS ${neon} -march=armv8.2-a+bf16 SOURCES generic/bfloat16_dots.cpp)
endif()
