#pragma once

#include <cstddef>
#include <cstdint>
#include <span>

#include <ulna/backend/ops/elementwise.hpp>

#include "backends/cpu/kernels/folds.hpp"

namespace ulna::cpu {

/// The loops that reductions, running sums and scatters make of one operation on one type.
struct Combiner {
  /// `to[i] = a[i] * b[i]` for `count` elements, where `*` is the operation. `to` may be `a`.
  void (*pairs)(const std::byte* a, const std::byte* b, std::byte* to, int64_t count);
  /// As `FoldKernels::along`, with no scale.
  void (*along)(const kernels::Fold&);
  /// `to[i] = from[0] * ... * from[i]`, where both go `step` elements at a time.
  void (*running)(const std::byte* from, std::byte* to, int64_t count, int64_t step);
  /// Combines each of the `updates` into the element at its offset in bytes.
  void (*scatter)(const std::byte* updates, std::span<const int64_t> offsets, std::byte* to);
};

/// For adding, multiplying, and taking the least or the greatest. Null for a rare type.
const Combiner* combiner_of(BinaryKind kind, DataType type);

}  // namespace ulna::cpu
