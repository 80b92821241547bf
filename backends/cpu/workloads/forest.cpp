#include "ops/support/forest.hpp"

#include <array>
#include <cmath>

#include "backends/cpu/rules.hpp"

// A branch of a tree can't be predicted, so this takes none. It walks several trees or rows in
// step, and chooses each next node by an index.

namespace ulna::cpu {
namespace {

/// The walks that hide each other's latency.
constexpr int walkers = 8;
/// A tree stays in the cache for this many rows.
constexpr int64_t block_rows = 64;

template <class Real>
class ForestWorkload final : public CpuWorkload {
 public:
  ForestWorkload(const op::Forest& op, const NodeView& node, const Target& target)
      : op_(op),
        rows_(node.input_info(0).shape[0]),
        features_(node.input_info(0).shape[1]),
        trees_(node.input_info(2).shape[0]),
        checked_(check_once(op, node)) {
    traits_.kernel = "forest";
    threads_ = target.threads_for(32.0 * static_cast<double>(rows_) * static_cast<double>(trees_));
    reserve_shares(checked_mul(std::min(rows_, block_rows), 2 * features_) * sizeof(Key));
  }

 private:
  using Key = op::OrderedBits<Real>;
  using Node = op::ForestNode<Key>;

  /// A workload is made for each new batch, and the tables may be large.
  static Buffer check_once(const op::Forest& op, const NodeView& node) {
    const int64_t features = node.input_info(0).shape[1];
    const auto key_of = [&](int index) { return node.input(index).lazy_constant().key(); };
    const auto check = [&](const Context& context, std::span<std::byte> mark) {
      op::check_forest(context, op, features, node.input(1).constant(), node.input(2).constant(),
                       node.input(3).constant());
      mark[0] = {};
    };
    const ulna::Key key =
        key_of(1).with("checked forest", key_of(2), key_of(3), features, op.targets, sizeof(Real));
    return Constant::derived(key, 1, check).get(node.context());
  }

  void compute(const Operands& operands) const override {
    const auto score_rows = [&](int64_t first, int64_t count, int worker) {
      auto* const keys = reinterpret_cast<Key*>(share_of(operands, worker));
      for (int64_t row = first; row < first + count; row += block_rows) {
        operands.context.check_cancelled();
        const int64_t rows = std::min(block_rows, first + count - row);
        list_keys(data_of<const Real>(operands.inputs[0]) + row * features_, rows, keys);
        score_block(operands, keys, rows, data_of<Real>(operands.outputs[0]) + row * op_.targets);
      }
    };
    parallel_ranges(operands.context, threads_, rows_, walkers, score_rows);
  }

  /// Each feature has two, which differ only for NaN.
  void list_keys(const Real* features, int64_t rows, Key* keys) const {
    for (const Real feature : std::span(features, rows * features_)) {
      const bool is_missing = std::isnan(feature);
      *keys++ = is_missing ? std::numeric_limits<Key>::max() : op::ordered_bits(feature);
      *keys++ = is_missing ? std::numeric_limits<Key>::min() : op::ordered_bits(feature);
    }
  }

  void score_block(const Operands& operands, const Key* keys, int64_t rows, Real* scores) const {
    const auto* const nodes = data_of<const Node>(operands.inputs[1]);
    const auto* const roots = data_of<const int32_t>(operands.inputs[2]);
    const auto* const targets = data_of<const int32_t>(operands.inputs[3]);
    const auto* const weights = data_of<const Real>(operands.inputs[4]);
    std::fill_n(scores, rows * op_.targets, op::first_score<Real>(op_.kind));
    int64_t tree = 0;
    int64_t row = 0;
    // One row needs no lists of keys and scores, and its places then stay in registers.
    for (; rows == 1 && tree + walkers <= trees_; tree += walkers) {
      std::array<Key, walkers> places;
      std::copy_n(roots + tree, walkers, places.begin());
      walk(nodes, [keys](int /*walker*/) { return keys; }, places);
#pragma GCC unroll 8
      for (const Key place : places)
        op::cast_votes(op_.kind, targets, weights, nodes[place].limit, scores);
    }
    while (tree < trees_) {
      std::array<Key, walkers> places;
      std::array<const Key*, walkers> keys_of;
      std::array<Real*, walkers> scores_of;
      int count = 0;
      // Those beyond the last tree walk it again, and don't vote.
      for (int i = 0; i < walkers; ++i) {
        places[i] = roots[std::min(tree, trees_ - 1)];
        keys_of[i] = keys + 2 * row * features_;
        scores_of[i] = scores + row * op_.targets;
        count += tree < trees_ ? 1 : 0;
        if (++row == rows) {
          row = 0;
          ++tree;
        }
      }
      walk(nodes, [&](int walker) { return keys_of[walker]; }, places);
      for (int i = 0; i < count; ++i)
        op::cast_votes(op_.kind, targets, weights, nodes[places[i]].limit, scores_of[i]);
    }
  }

  /// A leaf leads to itself.
  static void walk(const Node* nodes, auto keys_of, std::array<Key, walkers>& places) {
    for (Key moved = 1; moved != 0;) {
      moved = 0;
#pragma GCC unroll 8
      for (int i = 0; i < walkers; ++i) {
        const Node& node = nodes[places[i]];
        const Key next = node.next[keys_of(i)[node.source] > node.limit ? 1 : 0];
        moved |= next ^ places[i];
        places[i] = next;
      }
    }
  }

  op::Forest op_;
  int64_t rows_;
  int64_t features_;
  int64_t trees_;
  Buffer checked_;
};

Support check(const op::Forest& /*op*/, const NodeView& node) {
  for (int table = 1; table <= 3; ++table) {
    if (!node.input(table).is_constant()) return Support::no("its trees aren't constant");
  }
  return Support::yes();
}

WorkloadPointer make(const op::Forest& op, const NodeView& node, const Target& target) {
  const bool is_double = node.input_info(0).type == DataType::float64;
  return is_double ? construct<ForestWorkload<double>>(op, node, target)
                   : construct<ForestWorkload<float>>(op, node, target);
}

}  // namespace

Rules forest_rules() {
  return {rule_for<op::Forest>(make, check)};
}

}  // namespace ulna::cpu
