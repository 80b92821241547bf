#pragma once

#include <cmath>
#include <cstdint>
#include <string_view>

#include <ulna/tensor.hpp>

// What several families of operators share.

namespace ulna {

/// What the elements of a tensor are, without its shape.
struct Encoding {
  DataType type = DataType::float32;
  Quantization quantization{};

  static Encoding of(const TensorInfo& info) { return {info.type, info.quantization}; }
  bool operator==(const Encoding&) const = default;
};

/// Limits on a result, in stored units: a fused activation. NaN passes through.
struct Bounds {
  double min = -HUGE_VAL;
  double max = HUGE_VAL;

  bool unbounded() const { return min == -HUGE_VAL && max == HUGE_VAL; }
  void fields(auto& field) {
    field("min", min);
    field("max", max);
  }
  bool operator==(const Bounds&) const = default;
};

/// How an operator on quantised tensors rounds. Importers name their framework's rule, and a pass
/// replaces it with `nearest_even` unless the user asked for `exact`. See docs/numerics.md.
enum class Rounding : uint8_t {
  nearest_even,      ///< Ulna's own formulas, which end in one float multiply.
  fixed_point,       ///< LiteRT's reference kernel. A rescale rounds twice.
  double_precision,  ///< A multiply by a double, with ties away from zero.
};

/// A sliding window, with one entry in each list for each of two or three spatial axes.
struct Window {
  Shape size;
  Shape stride;
  Shape dilation;
  Shape pad_before;
  Shape pad_after;

  /// Stride and dilation 1, and no padding.
  static Window dense(const Shape& size) {
    const Shape ones = Shape::filled(size.rank(), 1);
    const Shape zeros = Shape::filled(size.rank(), 0);
    return {size, ones, ones, zeros, zeros};
  }
  int rank() const { return size.rank(); }
  /// The distance that the window covers along `axis`, with its dilation.
  int64_t reach(int axis) const { return (size[axis] - 1) * dilation[axis] + 1; }
  void fields(auto& field) {
    field("size", size);
    field("stride", stride);
    field("dilation", dilation);
    field("pad_before", pad_before);
    field("pad_after", pad_after);
  }
  bool operator==(const Window&) const = default;
};

/// A set of axes.
struct Axes {
  uint32_t mask = 0;

  static constexpr Axes only(int axis) { return {1U << axis}; }
  /// From `first` up to, but not including, `last`.
  static constexpr Axes range(int first, int last) { return {(1U << last) - (1U << first)}; }
  constexpr bool contains(int axis) const { return (mask >> axis & 1U) != 0; }
  constexpr void insert(int axis) { mask |= 1U << axis; }
  bool operator==(const Axes&) const = default;
};

}  // namespace ulna
