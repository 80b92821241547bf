#pragma once

#include <array>
#include <span>
#include <vector>

#include "session/stage_cache.hpp"

namespace ulna {

/// Runs the passes of a loop that is one stage, once its shapes have settled. Such a pass only
/// swaps two sets of results and looks at its condition, which is far less work than a stage's.
class SteadyLoop {
 public:
  struct Pass {
    /// It leads back to its own start.
    const PlannedStage& planned;
    FormulaValues values;
    /// Of its plan. Only slots hold them.
    std::vector<Binding>& results;
  };

  /// Repeats a pass that has just updated `environment`, for as long as its stage serves. That may
  /// be never. Leaves the slots as those passes would have.
  void run(const Context& context, const Pass& last, Environment& environment, StoragePool& pool);

 private:
  /// A result whose elements the stage has assumed.
  struct Condition {
    int output;
    std::span<const std::byte> elements;
  };

  bool has_settled(const Pass& last, const Environment& environment);
  /// Has each side read the other's results.
  void connect(const Context& context, const Pass& last, const Environment& environment);

  std::vector<int64_t> values_;
  std::vector<Condition> conditions_;
  std::vector<Binding> spare_;
  /// Side 0 writes the spare results.
  std::array<std::vector<Tensor>, 2> inputs_;
  std::array<std::vector<Tensor>, 2> outputs_;
};

}  // namespace ulna
