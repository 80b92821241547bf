#include "backends/cpu/kernels/pooling.hpp"

#include "backends/cpu/kernels/simd/simd.hpp"

namespace ulna::kernels::ULNA_ISA {
namespace {}  // namespace

const PoolingKernels pooling{};

}  // namespace ulna::kernels::ULNA_ISA
