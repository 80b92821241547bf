#pragma once

#include "backends/cpu/kernels/simd/simd.hpp"

namespace ulna::kernels::ULNA_ISA {

/// One row of a 32-bit input. A repeated element is spread over a vector that every index then
/// reads, which spares each kernel a version for every mix of repeated inputs.
class InputRow {
 public:
  /// `spread` must outlive it. As a member, it would keep the others out of registers too.
  ULNA_INLINE InputRow(const Map::Input& input, int64_t row, Words& spread)
      : data_(input.data + row * input.stride) {
    if (!input.repeats) return;
    spread = splat<Words>(load<uint32_t>(data_));
    data_ = reinterpret_cast<const std::byte*>(&spread);
    mask_ = 0;
  }

  ULNA_INLINE const std::byte* at(int64_t index) const { return data_ + 4 * (index & mask_); }

 private:
  const std::byte* data_;
  int64_t mask_ = -1;
};

/// Calls `visit(from, to, columns)` for each row of a map with one input.
template <class Visit>
ULNA_INLINE void for_each_row(const Map& shared, Visit visit) {
  const Map map = shared;
  for (int64_t row = 0; row < map.rows; ++row) {
    visit(map.inputs[0].data + row * map.inputs[0].stride, map.output + row * map.output_stride,
          map.columns);
  }
}

/// Calls `visit(a, b, to, columns)` for each row of a map with two inputs.
template <class Visit>
ULNA_INLINE void for_each_row_pair(const Map& shared, Visit visit) {
  const Map map = shared;
  for (int64_t row = 0; row < map.rows; ++row) {
    Words spreads[2];
    visit(InputRow(map.inputs[0], row, spreads[0]), InputRow(map.inputs[1], row, spreads[1]),
          map.output + row * map.output_stride, map.columns);
  }
}

}  // namespace ulna::kernels::ULNA_ISA
