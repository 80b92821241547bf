#pragma once

#include <string>

#include "backends/cpu/workload.hpp"

// Weights that keep their width in memory, in the layout of kernels/strips.hpp.

namespace ulna::cpu {

/// A constant matrix with a row of `format.depth` weights for each column of a product's result.
struct StripSource {
  /// From the three operands of a matrix in blocks, which start at input `first`.
  static StripSource of_blocks(const op::BlockFormat& format, const NodeView& node, size_t first);
  /// From a matrix of floats, which is read in 16 bits if it was widened from those.
  static StripSource of_floats(const TensorView& matrix, bool columns_last);

  /// Equal for sources that pack alike.
  Key key() const;

  kernels::Storage storage = kernels::Storage::nibbles;
  /// Floats are one block, and have no scales or zero points.
  op::BlockFormat format{};
  int64_t columns = 0;
  Constant codes{};
  Constant scales{};
  Constant zero_points{};
  /// Whether floats are stored as [depth, columns].
  bool columns_last = false;
};

/// Whether `cpu` can pack the matrix in blocks whose operands start at input `first`.
Support check_blocks(const NodeView& node, size_t first);

/// A packed matrix, whose bytes every plan shares that lays it out alike.
class Strips {
 public:
  Strips(const Context& context, const StripSource& source, const Target& target);

  const kernels::StripFormat& format() const { return format_; }
  int64_t lanes() const { return lanes_; }
  /// The strip that holds `column`.
  const std::byte* at(int64_t column) const {
    return packed_.bytes.data() + column / lanes_ * format_.strip_bytes;
  }
  /// Such as "q4" or "f16".
  std::string name() const;

  /// The sum of each column, with whatever pads its one block, as floats.
  Buffer column_sums(const Context& context, const Target& target) const;

 private:
  int64_t lanes_;
  int64_t count_;
  kernels::StripFormat format_;
  Key key_;
  Buffer packed_;
};

}  // namespace ulna::cpu
