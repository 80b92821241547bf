#pragma once

#include <span>
#include <vector>

#include "runtime/schedule.hpp"

namespace ulna {

/// A tensor's size in one run. Throws `MustBeFixed` if it is too large, since an exact trace has
/// the words for that.
size_t bytes_at(FormulaValues values, DataType type, const Extents& shape);

/// The bytes that an arena sets aside for each tensor and scratch whose size moves, beside those
/// that the present run needs. They grow geometrically, so the arena is seldom planned again.
class Capacities {
 public:
  /// Starts with just what the samples need.
  explicit Capacities(const Schedule& schedule);

  /// Notes what each tensor needs. Throws if one is beyond any limit.
  void measure_tensors(const Context& context, FormulaValues values);
  /// For a scratch.
  void need(int tensor, size_t bytes) { needs_[tensor] = bytes; }
  /// False if a need is not met, or they are so small that most of a large arena would lie idle.
  bool suit_needs() const;

  /// Each gives the new capacity of every tensor, which is 0 unless it moves.
  std::span<const size_t> grow();
  std::span<const size_t> fit();
  /// After this, no need is met.
  void forget();

 private:
  bool is_mostly_idle() const;

  const Schedule& schedule_;
  std::vector<int> moving_tensors_;
  /// Those that have memory of their own in the arena.
  std::vector<int> in_arena_;
  /// By tensor.
  std::vector<size_t> needs_;
  std::vector<size_t> capacities_;
  bool known_ = true;
};

}  // namespace ulna
