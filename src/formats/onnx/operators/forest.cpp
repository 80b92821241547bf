#include "formats/onnx/operators/forest.hpp"

#include <algorithm>
#include <cmath>

#include "base/fail.hpp"
#include "formats/onnx/operators/scores.hpp"
#include "ops/support/forest.hpp"

namespace ulna::onnx {

/// A node of `op::Forest`, before its floats have a width. Its children come before it.
struct TreeBranch {
  double limit = 0;
  /// 1 if the limit itself is above.
  int32_t is_strict = 0;
  int32_t source = 0;
  int32_t below = 0;
  int32_t above = 0;
};

namespace {

/// A mean is a sum until the end.
ReduceKind summed(ReduceKind kind) {
  return kind == ReduceKind::mean ? ReduceKind::sum : kind;
}

class Flattener {
 public:
  explicit Flattener(const Trees& trees) : trees_(trees), places_(trees.nodes.size(), unseen) {}

  /// Without recursion, since a tree may be one long chain.
  int32_t add_tree(int64_t root) {
    for (std::vector pending{root}; !pending.empty();) {
      int32_t& place = place_of(pending.back());
      const Trees::Node& node = trees_.nodes[pending.back()];
      if (place == unseen && node.test != Trees::Test::leaf) {
        place = open;
        for (const int64_t child : {node.failed, node.passed}) {
          check_model(place_of(child) != open, "one of its trees has a cycle");
          if (place_of(child) == unseen) pending.push_back(child);
        }
        continue;
      }
      if (place < 0) place = node.test == Trees::Test::leaf ? add_leaf(node) : add_test(node);
      pending.pop_back();
    }
    return places_[root];
  }

  std::vector<TreeBranch> branches;
  std::vector<int32_t> targets;
  std::vector<double> weights;

 private:
  static constexpr int32_t unseen = -1;
  static constexpr int32_t open = -2;

  int32_t& place_of(int64_t node) {
    check_model(node >= 0 && node < std::ssize(places_), "its trees have no node {}", node);
    return places_[node];
  }

  int32_t add(const TreeBranch& branch) {
    check_supported(std::max(branches.size(), targets.size()) < INT32_MAX,
                    "trees of so many nodes");
    branches.push_back(branch);
    return static_cast<int32_t>(branches.size() - 1);
  }

  int32_t add_leaf(const Trees::Node& leaf) {
    const auto first = static_cast<double>(targets.size());
    for (const auto& [target, weight] : leaf.votes) {
      check_model(target >= 0 && target < trees_.targets, "a leaf votes for {}, of {} targets",
                  target, trees_.targets);
      targets.push_back(static_cast<int32_t>(target));
      weights.push_back(weight);
    }
    if (leaf.votes.empty()) {
      targets.push_back(0);
      weights.push_back(op::first_score<double>(summed(trees_.aggregate)));
    }
    targets.back() = ~targets.back();
    const auto itself = static_cast<int32_t>(branches.size());
    return add({.limit = first, .below = itself, .above = itself});
  }

  int32_t add_test(const Trees::Node& node) {
    using enum Trees::Test;
    check_model(node.feature >= 0 && node.feature < INT32_MAX / 2, "it can't read feature {}",
                node.feature);
    check_supported(node.test == member || !std::isnan(node.limit), "a threshold that is NaN");
    const auto source = static_cast<int32_t>(2 * node.feature);
    const int32_t passed = places_[node.passed];
    const int32_t failed = places_[node.failed];
    const int32_t missing = node.passes_if_missing ? 1 : 0;
    switch (node.test) {
      case at_most: return add({node.limit, 0, source + missing, passed, failed});
      case less: return add({node.limit, 1, source + missing, passed, failed});
      case at_least: return add({node.limit, 1, source + 1 - missing, failed, passed});
      case greater: return add({node.limit, 0, source + 1 - missing, failed, passed});
      case equal: return add_search({&node.limit, 1}, source + missing, passed, failed);
      case unequal: return add_search({&node.limit, 1}, source, failed, passed);
      default: break;
    }
    std::vector<double> members = node.members;
    std::ranges::sort(members);
    return add_search(members, source + missing, passed, failed);
  }

  /// NaN is a member if `source` is odd.
  int32_t add_search(std::span<const double> members, int32_t source, int32_t found,
                     int32_t absent) {
    if (members.empty()) return absent;
    const size_t middle = members.size() / 2;
    const int32_t lower = add_search(members.first(middle), source, found, absent);
    const int32_t higher = add_search(members.subspan(middle + 1), source, found, absent);
    const int32_t rest = add({members[middle], 0, source, found, higher});
    return add({members[middle], 1, source & ~1, lower, rest});
  }

  const Trees& trees_;
  std::vector<int32_t> places_;
};

/// In reverse, so that children follow their parents.
template <class Real>
void write_nodes(std::span<const TreeBranch> branches, std::span<std::byte> memory) {
  using Integer = op::OrderedBits<Real>;
  const auto last = static_cast<Integer>(branches.size()) - 1;
  auto* const nodes = reinterpret_cast<op::ForestNode<Integer>*>(memory.data());
  for (Integer place = 0; place <= last; ++place) {
    const TreeBranch& branch = branches[place];
    const Integer limit =
        branch.below == place
            ? static_cast<Integer>(branch.limit)
            : op::ordered_bits(static_cast<Real>(branch.limit)) - branch.is_strict;
    nodes[last - place] = {limit, branch.source, {last - branch.below, last - branch.above}};
  }
}

}  // namespace

struct Forest::Tables {
  std::vector<TreeBranch> branches;
  Key key;
  Value roots;
  Value targets;
  Value weights;
  op::Forest op;
  bool is_mean;
  bool is_wide;
};

Forest::Forest(const Trees& trees) {
  check_model(trees.targets > 0 && trees.targets <= INT32_MAX, "it can't have {} targets",
              trees.targets);
  Flattener flat(trees);
  std::vector<int32_t> roots;
  roots.reserve(trees.roots.size());
  for (const int64_t root : trees.roots) roots.push_back(flat.add_tree(root));
  for (int32_t& root : roots) root = static_cast<int32_t>(flat.branches.size()) - 1 - root;
  const Key key = Key{}.with("forest", std::as_bytes(std::span(flat.branches)));
  tables_ = std::make_shared<const Tables>(Tables{std::move(flat.branches),
                                                  key,
                                                  list_of(roots),
                                                  list_of(flat.targets),
                                                  list_of(flat.weights),
                                                  {summed(trees.aggregate), trees.targets},
                                                  trees.aggregate == ReduceKind::mean,
                                                  trees.is_wide});
}

Term Forest::scores(Term features) const {
  const bool is_wide = tables_->is_wide || features.type() == DataType::float64;
  const Term x = as_matrix(features).cast(is_wide ? DataType::float64 : DataType::float32);
  const TensorInfo info{is_wide ? DataType::int64 : DataType::int32,
                        {std::ssize(tables_->branches), 4}};
  const auto fill = [tables = tables_, is_wide](const Context& /*context*/,
                                                std::span<std::byte> to) {
    (is_wide ? write_nodes<double> : write_nodes<float>)(tables->branches, to);
  };
  const auto table = [&](const Value& list) { return x.constant(list.info, list.constant); };
  const Term scores = x.apply(
      tables_->op,
      {table({info, Constant::derived(tables_->key.with(is_wide), info.bytes(), fill)}),
       table(tables_->roots), table(tables_->targets), table(tables_->weights).cast(x.type())});
  if (tables_->is_mean) return scores / tables_->roots.info.shape[0];
  if (tables_->op.kind == ReduceKind::sum) return scores;
  return scores.equals(op::first_score<double>(tables_->op.kind)).select(scores.scalar(0), scores);
}

}  // namespace ulna::onnx
