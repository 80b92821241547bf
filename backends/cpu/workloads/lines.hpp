#pragma once

#include <algorithm>

#include "backends/cpu/kernels/normalization.hpp"
#include "backends/cpu/workload.hpp"

namespace ulna::cpu {

/// Calls `visit(lines, index of the first)` for the dense lines of a tensor whose `inner`
/// is 1, and otherwise for neighbouring strided ones.
template <class Visit>
void for_each_lines(const Operands& operands, AxisSplit split, int threads, Visit visit) {
  const float* input = data_of<float>(operands.inputs[0]);
  auto* output = data_of<float>(operands.outputs[0]);
  const bool along = split.inner == 1;
  parallel_ranges(
      operands.context, threads, split.outer * split.inner, along ? 1 : 16,
      [&](int64_t first, int64_t count, int) {
        for (int64_t next = first, taken = 0; next < first + count; next += taken) {
          const int64_t line = next % split.inner;
          taken = along ? count : std::min(split.inner - line, first + count - next);
          const int64_t offset = (next - line) * split.length + line;
          visit(kernels::Lines{input + offset, output + offset, taken, split.length, split.inner},
                next);
        }
      });
}

}  // namespace ulna::cpu
