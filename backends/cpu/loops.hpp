#pragma once

#include <array>
#include <span>

#include "backends/cpu/workload.hpp"

namespace ulna::cpu {

/// Nested loops over a few strided operands, with as many axes merged as they all allow.
class Loops {
 public:
  static constexpr int max_operands = 4;
  using Offsets = std::array<int64_t, max_operands>;

  struct Axis {
    int64_t extent = 1;
    Offsets strides{};
  };

  Loops() = default;
  /// With one list of strides for each operand.
  Loops(const Shape& shape, std::span<const Shape> strides);

  int rank() const { return rank_; }
  const Axis& operator[](int axis) const { return axes_[axis]; }
  /// Removes an axis, for a kernel to loop over. With none left, gives one of extent 1.
  Axis take(int axis);
  Axis take_innermost() { return take(rank_ - 1); }

  int64_t count() const;
  /// Where each operand is in iteration `index`.
  Offsets offsets(int64_t index) const;

  /// Covers these loops and `rows` within them by calls of `visit(offsets, rows)`.
  template <class Visit>
  void for_each_block(const Context& context, int threads, const Axis& rows, int64_t grain,
                      Visit visit) const {
    parallel_ranges(context, threads, count() * rows.extent, grain,
                    [&](int64_t first, int64_t left, int) {
                      int64_t index = first / rows.extent;
                      for (int64_t row = first % rows.extent; left > 0; row = 0, ++index) {
                        const int64_t taken = std::min(left, rows.extent - row);
                        Offsets start = offsets(index);
                        for (int i = 0; i < max_operands; ++i) start[i] += row * rows.strides[i];
                        visit(start, taken);
                        left -= taken;
                      }
                    });
  }

 private:
  std::array<Axis, Shape::max_rank> axes_{};
  int rank_ = 0;
};

/// Copies elements between two strided layouts.
class StridedCopy {
 public:
  /// Strides are in bytes.
  StridedCopy(const Shape& shape, const Shape& from, const Shape& to, int64_t element_bytes,
              const Target& target);

  void operator()(const Context& context, const std::byte* from, std::byte* to) const;
  bool transposes() const { return transposes_; }

 private:
  void (*kernel_)(const kernels::Block&);
  bool transposes_ = false;
  int threads_;
  Loops outer_;
  /// What threads split: the block's columns if `splits_columns_`, and otherwise its rows.
  Loops::Axis split_;
  bool splits_columns_ = false;
  /// An axis within `split_` that is too short for the kernel to loop over.
  Loops::Axis short_;
  kernels::Block block_;
};

}  // namespace ulna::cpu
