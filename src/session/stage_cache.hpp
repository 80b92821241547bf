#pragma once

#include <map>
#include <memory>
#include <optional>
#include <unordered_map>
#include <vector>

#include <ulna/backend/context.hpp>
#include <ulna/options.hpp>

#include "graph/constant_cache.hpp"
#include "os/cache_folder.hpp"
#include "os/fork.hpp"
#include "program/tracer.hpp"
#include "runtime/plan.hpp"

namespace ulna {

/// A stage that is ready to run.
struct PlannedStage {
  /// An output of the plan. In a program's last stage, it may be written straight to where it is
  /// wanted: the model's output or the variable with this index.
  struct Output {
    TensorInfo info;
    /// Null unless some extent moves.
    std::shared_ptr<const Extents> moving{};
    std::optional<size_t> model_output{};
    std::optional<size_t> variable{};

    /// Throws `MustBeFixed` if it would be too large.
    TensorInfo info_at(FormulaValues values) const;
    Axes free_axes() const;
  };

  Stage stage;
  /// Null if the stage only moves slots and folds constants.
  std::unique_ptr<const Plan> plan{};
  std::vector<Output> outputs{};
  /// As it was before back ends rewrote it. Null unless it was asked for.
  std::shared_ptr<const Graph> graph{};
  /// What kept free extents from moving, if anything did.
  std::vector<std::string> fixed_by{};
  /// A measure of the memory that it holds.
  size_t weight = 0;
  /// For its nodes, steps and handles. Its constants have charges of their own.
  size_t node_bytes = 0;
  /// Only a thread that is planning changes it.
  mutable Charge charge{};
};

/// Whether a stage may serve other shapes too, through extents that move.
enum class Planning : uint8_t {
  exact,
  fixed_inputs,  ///< Only what a run finds may move, such as the number of boxes after an NMS.
  moving,
};

/// Plans stages on demand, and keeps the most recently used ones that start at each place. Under
/// a memory limit, all but the latest at each place give way. Thread-safe.
class StageCache {
 public:
  /// A place keeps this many stages, and more only while their nodes number under `node_budget`.
  /// So the few nodes that follow an NMS keep a plan for many counts.
  static constexpr size_t min_stages = 8;
  static constexpr size_t node_budget = 4096;
  /// What a stage costs beside its nodes, counted in nodes.
  static constexpr size_t stage_overhead = 16;
  /// Constants that depend on shapes, such as masks, count as a node for this many bytes.
  static constexpr size_t bytes_per_node = size_t{4} << 10;

  struct Wanted {
    size_t place;
    const Environment& environment;
    Planning planning;
    /// Is told of any planning.
    Profiler* profiler = nullptr;
    /// Whether the free extents are only a guess at those of a run.
    bool is_guess = false;
  };

  /// `code` must outlive the cache. Packed weights are kept in `weights`.
  StageCache(const Traceable& code, const Options& options, CacheFolder weights = CacheFolder());

  /// Has each stage that is planned from now on keep its graph.
  void keep_graphs() { keeps_graphs_ = true; }
  bool takes_moving_extents() const;
  const Runtime& runtime() const { return *runtime_; }

  /// A stage that starts at `place`, and whose guards hold. Allocates nothing if it is cached.
  /// `values` is left with that of each of its formulas.
  std::shared_ptr<const PlannedStage> get(const Context& context, const Wanted& wanted,
                                          std::vector<int64_t>& values);

 private:
  /// The most recently used comes first.
  using Stages = std::vector<std::shared_ptr<const PlannedStage>>;
  using ConstantSizes = std::unordered_map<Key, size_t, Key::Hash>;

  /// Symbols that can't move, with a bit for each, and why.
  struct FixedSymbols {
    uint64_t bits = 0;
    std::vector<std::string> causes;

    void add(const MustBeFixed& need);
  };

  /// What the latest planning at a place leaves for the next.
  struct Precedent {
    /// False until a stage has been planned there.
    bool exists = false;
    ConstantSizes large_constants;
    FoldMemory folds;
    /// For each pattern of free axes.
    std::map<MovingAxes, FixedSymbols> fixed_symbols;
  };

  std::shared_ptr<const PlannedStage> find(const Wanted& wanted, std::vector<int64_t>& values);
  void insert(size_t place, const std::shared_ptr<const PlannedStage>& stage);
  void keep(const Wanted& wanted, const std::shared_ptr<const PlannedStage>& planned);
  /// Forgets the older stages, until they take no more than half of the memory that runs can spare.
  void leave_room(const Context& context);
  /// Forgets all but the latest stage at each place, and gives that at `place`, if there is one.
  std::shared_ptr<const PlannedStage> keep_only_latest(size_t place);
  /// Moves the oldest of `stages` to `evicted`, which is to be freed after the lock is.
  void evict(Stages& stages, Stages& evicted);

  // Each of these wraps the next. The last traces, simplifies and makes the `Plan`.
  PlannedStage plan_in_any_room(const Context& context, const Wanted& wanted);
  PlannedStage plan_with_precedent(const Context& context, const Wanted& wanted);
  PlannedStage plan_all_that_can_move(const Context& context, const Wanted& wanted,
                                      Precedent& precedent);
  PlannedStage plan(const Context& context, const Wanted& wanted, Freedom& freedom,
                    Precedent& precedent);
  static ConstantSizes large_constants(const Stage& stage, const Graph& graph);

  const Traceable& code_;
  const bool exact_;
  const CacheFolder weights_;
  bool keeps_graphs_ = false;
  const std::shared_ptr<const Runtime> runtime_;
  /// Threads that want the same new stage wait for one of them to plan it. Cached ones don't wait.
  LongMutex planning_;
  BriefMutex mutex_;
  std::unordered_map<size_t, Precedent> precedents_;
  std::unordered_map<size_t, Stages> stages_;
  /// Guesses that serve no run, and hold their weights until the stage at their place is planned.
  std::unordered_map<size_t, Stages> placeholders_;
  /// The weight of all but the latest stage at each place.
  size_t older_weight_ = 0;
  size_t largest_arena_ = 0;
};

}  // namespace ulna
