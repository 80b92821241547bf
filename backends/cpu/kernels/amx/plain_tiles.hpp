#pragma once

#include "backends/cpu/kernels/simd/simd.hpp"

// What AMX provides. This version is plain C++ at any width of vector, so that every machine can
// test the kernel. It says what the instructions in tiles.hpp must do.

namespace ulna::kernels::ULNA_ISA {

/// Eight tiles, for as long as it lives: sums for two by two, and then two of input and two of
/// weights. `Dot(sums, inputs, weights)` adds the products of one unit in each lane.
template <class SumType, SumType Dot(SumType, SumType, SumType)>
class PlainTiles {
 public:
  using Sum = SumType;
  static constexpr int most_rows = lanes;
  static constexpr int most_units = lanes;

  /// A tile of input has so many rows of so many units.
  PlainTiles(int rows, int units) : rows_(rows), units_(units) {}

  template <int I, int J>
  void load_sums(const void* from, int64_t stride) {
    for (int r = 0; r < rows_; ++r)
      sums_[I][J][r] = load<Sum>(static_cast<const std::byte*>(from) + r * stride);
  }

  template <int I>
  void load_input(const std::byte* from, int64_t stride) {
    for (int r = 0; r < rows_; ++r)
      __builtin_memcpy(inputs_[I][r], from + r * stride, units_ * unit_bytes);
  }

  template <int J>
  void load_weights(const std::byte* from, int64_t stride) {
    for (int unit = 0; unit < units_; ++unit) weights_[J][unit] = load<Sum>(from + unit * stride);
  }

  template <int I, int J>
  void multiply() {
    for (int r = 0; r < rows_; ++r) {
      for (int unit = 0; unit < units_; ++unit) {
        const auto input = as<Sum>(splat<Ints>(inputs_[I][r][unit]));
        sums_[I][J][r] = Dot(sums_[I][J][r], input, weights_[J][unit]);
      }
    }
  }

  template <int I, int J>
  void store_sums(void* to, int64_t stride) const {
    for (int r = 0; r < rows_; ++r) store(static_cast<std::byte*>(to) + r * stride, sums_[I][J][r]);
  }

 private:
  int rows_;
  int units_;
  Sum sums_[2][2][most_rows]{};
  int32_t inputs_[2][most_rows][most_units]{};
  Sum weights_[2][most_units]{};
};

}  // namespace ulna::kernels::ULNA_ISA
