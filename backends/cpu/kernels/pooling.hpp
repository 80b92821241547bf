#pragma once

#include "backends/cpu/kernels/reductions.hpp"

// The contract of the kernels that only pools need.
namespace ulna::kernels {

struct PoolingKernels {};

}  // namespace ulna::kernels
