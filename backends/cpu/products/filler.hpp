#pragma once

#include "backends/cpu/products/panels.hpp"

// Joined pixels, merged groups and the phases of a transposed convolution all fill out their panels
// with zeros. Such a zero times an infinity or a NaN would spoil a sum that doesn't read the value.

namespace ulna::cpu {

/// Whether `panels` hold such zeros, and are of float32.
bool has_filler(const LayerSpec& spec, const Panels& panels, const kernels::DotKernels& dots);

/// As `set.floats.gemm`, but rows that aren't finite leave the filler out. Those are slow, so
/// this is for a product that is known to have some.
void multiply_without_filler(const LayerSpec& spec, const Panels& panels,
                             const kernels::Kernels& set, const kernels::Gemm& gemm,
                             const kernels::EpilogueParams& epilogue);

}  // namespace ulna::cpu
