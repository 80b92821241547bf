#pragma once

#include "backends/cpu/kernels/simd/simd.hpp"

namespace ulna::kernels::ULNA_ISA {

/// One row of an input. A repeated element is spread over a vector that every index then reads,
/// which spares each kernel a version for every mix of repeated inputs.
template <class Element>
class InputRow {
 public:
  ULNA_INLINE InputRow(const Map::Input& input, int64_t row)
      : data_(input.data + row * input.stride) {
    if (!input.repeats) return;
    using Vector = std::conditional_t<sizeof(Element) == 1, Bytes, Words>;
    spread_ = as<Bytes>(splat<Vector>(load<Element>(data_)));
    data_ = reinterpret_cast<const std::byte*>(&spread_);
    step_ = 0;
  }
  InputRow(const InputRow&) = delete;
  InputRow& operator=(const InputRow&) = delete;

  ULNA_INLINE const std::byte* at(int64_t index) const { return data_ + index * step_; }

 private:
  const std::byte* data_;
  int64_t step_ = sizeof(Element);
  Bytes spread_;
};

using ByteRow = InputRow<uint8_t>;
using WordRow = InputRow<uint32_t>;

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
template <class Row, class Visit>
ULNA_INLINE void for_each_row_pair(const Map& shared, Visit visit) {
  const Map map = shared;
  for (int64_t row = 0; row < map.rows; ++row) {
    visit(Row(map.inputs[0], row), Row(map.inputs[1], row), map.output + row * map.output_stride,
          map.columns);
  }
}

}  // namespace ulna::kernels::ULNA_ISA
