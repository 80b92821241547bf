#include <algorithm>
#include <cmath>
#include <map>

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "formats/onnx/operators/forest.hpp"
#include "formats/onnx/operators/scores.hpp"
#include "formats/onnx/rules.hpp"

namespace ulna::onnx {
namespace {

using Test = Trees::Test;

std::vector<double> numbers_of(const Value& list, Trees& trees) {
  const Tensor tensor = list.tensor(Context());
  trees.is_wide |= tensor.type() == DataType::float64;
  std::vector<double> numbers(tensor.size());
  load_elements(tensor.type(), tensor.bytes().data(), numbers);
  return numbers;
}

/// Reads lists that must all have one length.
struct Columns {
  NodeReader& reader;
  size_t length;

  template <class List>
  List checked(std::string_view name, List list) const {
    check_model(list.size() == length, "its attribute {:?} has {} entries instead of {}", name,
                list.size(), length);
    return list;
  }
  std::vector<int64_t> operator()(std::string_view name) const {
    return checked(name, reader.integers(name));
  }
  std::vector<int64_t> or_zeros(std::string_view name) const {
    return reader.integers(name).empty() ? std::vector<int64_t>(length) : (*this)(name);
  }
};

Test test_named(const NodeReader& reader, std::string_view mode) {
  constexpr auto names = std::to_array<std::string_view>(
      {"BRANCH_LEQ", "BRANCH_LT", "BRANCH_GTE", "BRANCH_GT", "BRANCH_EQ", "BRANCH_NEQ"});
  if (mode == "LEAF") return Test::leaf;
  const auto* const found = std::ranges::find(names, mode);
  if (found == names.end()) reader.refuse_value("nodes_modes", mode);
  return static_cast<Test>(found - names.begin());
}

/// The older form, in which nodes have numbers within their trees. Votes' attributes start with
/// `prefix`.
Trees read_numbered_trees(NodeReader& reader, std::string_view prefix, int64_t targets) {
  // These are hints for laying the nodes out.
  reader.ignore("nodes_hitrates");
  reader.ignore("nodes_hitrates_as_tensor");
  Trees trees{.targets = targets};
  const std::vector<std::string_view> modes = reader.strings("nodes_modes");
  const Columns column{reader, modes.size()};
  const std::vector<int64_t> tree_ids = column("nodes_treeids");
  const std::vector<int64_t> node_ids = column("nodes_nodeids");

  const auto key_of = [](int64_t tree, int64_t node) {
    check_model(tree == static_cast<int32_t>(tree) && node == static_cast<int32_t>(node),
                "it can't have node {} of tree {}", node, tree);
    return static_cast<uint64_t>(tree) << 32 | static_cast<uint32_t>(node);
  };
  std::vector<std::pair<uint64_t, int64_t>> places;
  std::map<int64_t, bool> is_begun;
  for (int64_t i = 0; i < std::ssize(modes); ++i) {
    places.emplace_back(key_of(tree_ids[i], node_ids[i]), i);
    if (!std::exchange(is_begun[tree_ids[i]], true)) trees.roots.push_back(i);
  }
  if (!std::ranges::is_sorted(places)) std::ranges::sort(places);
  const auto place_of = [&](int64_t tree, int64_t node) {
    const auto found = std::ranges::lower_bound(places, std::pair(key_of(tree, node), int64_t{0}));
    check_model(found != places.end() && found->first == key_of(tree, node),
                "its tree {} has no node {}", tree, node);
    return found->second;
  };

  const auto limits =
      column.checked("nodes_values", numbers_of(read_floats(reader, "nodes_values"), trees));
  const std::vector<int64_t> features = column("nodes_featureids");
  const std::vector<int64_t> passed = column("nodes_truenodeids");
  const std::vector<int64_t> failed = column("nodes_falsenodeids");
  const std::vector<int64_t> missing = column.or_zeros("nodes_missing_value_tracks_true");
  trees.nodes.resize(modes.size());
  for (size_t i = 0; i < modes.size(); ++i) {
    const Test test = test_named(reader, modes[i]);
    if (test == Test::leaf) continue;
    trees.nodes[i] = {test,
                      missing[i] != 0,
                      features[i],
                      limits[i],
                      place_of(tree_ids[i], passed[i]),
                      place_of(tree_ids[i], failed[i])};
  }

  const auto named = [&](std::string_view rest) { return text("{}_{}", prefix, rest); };
  const std::vector<double> weights = numbers_of(read_floats(reader, named("weights")), trees);
  const Columns vote{reader, weights.size()};
  const std::vector<int64_t> voting_trees = vote(named("treeids"));
  const std::vector<int64_t> voters = vote(named("nodeids"));
  const std::vector<int64_t> chosen = vote(named("ids"));
  for (size_t i = 0; i < weights.size(); ++i)
    trees.nodes[place_of(voting_trees[i], voters[i])].votes.push_back({chosen[i], weights[i]});
  return trees;
}

/// The newer form, in which leaves follow the branches.
Trees read_indexed_trees(NodeReader& reader) {
  reader.ignore("nodes_hitrates");
  Trees trees{.roots = reader.integers("tree_roots"), .targets = reader.positive("n_targets")};
  const auto numbers = [&](std::string_view name) {
    return numbers_of(reader.tensor(name), trees);
  };
  const std::vector<double> modes = numbers("nodes_modes");
  const std::vector<double> members =
      reader.has("membership_values") ? numbers("membership_values") : std::vector<double>();
  const Columns column{reader, modes.size()};
  const std::vector<double> limits = column.checked("nodes_splits", numbers("nodes_splits"));
  const std::vector<int64_t> features = column("nodes_featureids");
  const std::vector<int64_t> missing = column.or_zeros("nodes_missing_value_tracks_true");
  const auto children = [&](std::string_view places_name, std::string_view leaves_name) {
    std::vector<int64_t> places = column(places_name);
    const std::vector<int64_t> is_leaf = column(leaves_name);
    for (size_t i = 0; i < places.size(); ++i) {
      check_model(places[i] >= 0 && places[i] < (is_leaf[i] != 0 ? INT32_MAX : std::ssize(modes)),
                  "its trees have no node {}", places[i]);
      if (is_leaf[i] != 0) places[i] += std::ssize(modes);
    }
    return places;
  };
  const std::vector<int64_t> passed = children("nodes_truenodeids", "nodes_trueleafs");
  const std::vector<int64_t> failed = children("nodes_falsenodeids", "nodes_falseleafs");

  auto next = members.begin();
  for (size_t i = 0; i < modes.size(); ++i) {
    check_supported(modes[i] >= 0 && modes[i] <= static_cast<int>(Test::member), "nodes_modes = {}",
                    modes[i]);
    const auto test = static_cast<Test>(static_cast<int>(modes[i]));
    trees.nodes.push_back({test, missing[i] != 0, features[i], limits[i], passed[i], failed[i]});
    if (test != Test::member) continue;
    const auto end = std::find_if(next, members.end(), [](double x) { return std::isnan(x); });
    check_model(end != next, "it lacks the members for its node {}", i);
    trees.nodes.back().members.assign(next, end);
    next = end == members.end() ? end : end + 1;
  }
  const std::vector<double> weights = numbers("leaf_weights");
  const std::vector<int64_t> chosen = Columns{reader, weights.size()}("leaf_targetids");
  for (size_t i = 0; i < weights.size(); ++i)
    trees.nodes.push_back({.votes = {{chosen[i], weights[i]}}});
  return trees;
}

Term with_base(const OnnxNode& node, Term scores, const Value& base) {
  const int64_t count = base.info.shape[0];
  if (count == 0) return scores;
  check_model(count == scores.extent(1), "it has {} base values for {} scores", count,
              scores.extent(1));
  return scores + term_of(node, base).cast(scores.type());
}

Lower tree_ensemble(NodeReader& reader) {
  using enum ReduceKind;
  constexpr std::array aggregates{mean, sum, minimum, maximum};
  const uint64_t aggregate = reader.integer("aggregate_function", 1);
  const uint64_t transform = reader.integer("post_transform", 0);
  check_supported(aggregate < aggregates.size(), "aggregate_function = {}", aggregate);
  check_supported(transform <= static_cast<int>(Transform::probit), "post_transform = {}",
                  transform);
  Trees trees = read_indexed_trees(reader);
  trees.aggregate = aggregates[aggregate];
  return [=, forest = Forest(trees)](const OnnxNode& node) {
    const Term x = node.input(0);
    return transformed(forest.scores(x), static_cast<Transform>(transform)).cast(x.type());
  };
}

Lower tree_regressor(NodeReader& reader) {
  using enum ReduceKind;
  Trees trees = read_numbered_trees(reader, "target", reader.positive("n_targets"));
  trees.aggregate = reader.choice<ReduceKind>(
      "aggregate_function", {{"SUM", sum}, {"AVERAGE", mean}, {"MIN", minimum}, {"MAX", maximum}});
  const Value base = read_floats(reader, "base_values");
  return [base, forest = Forest(trees), transform = read_transform(reader)](const OnnxNode& node) {
    return transformed(with_base(node, forest.scores(node.input(0)), base), transform)
        .cast(DataType::float32);
  };
}

Lower tree_classifier(NodeReader& reader) {
  const Classes classes(reader);
  const Value base = read_floats(reader, "base_values");
  Trees trees = read_numbered_trees(reader, "class", classes.count());

  // For two classes, converters give only the second's score, and call it the first's.
  bool has_one_score = classes.count() == 2 && base.info.shape[0] <= 1;
  bool is_chance = classes.transform() == Transform::none;
  for (const Trees::Node& leaf : trees.nodes) {
    for (const auto& [target, weight] : leaf.votes) {
      has_one_score &= target == 0;
      is_chance &= weight >= 0;
    }
  }
  if (has_one_score) {
    classes.require_transform_of_one_score();
    trees.targets = 1;
  }
  return [=, forest = Forest(trees)](const OnnxNode& node) {
    const Term scores = with_base(node, forest.scores(node.input(0)), base);
    return has_one_score ? classes.finish_binary(node, scores, is_chance, is_chance ? 0.5 : 0)
                         : classes.finish(node, scores);
  };
}

}  // namespace

std::vector<Rule> tree_rules() {
  return {
      {"ai.onnx.ml:TreeEnsemble", 5, takes(1), tree_ensemble},
      {"ai.onnx.ml:TreeEnsembleClassifier", 1, takes(1).gives(2), tree_classifier},
      {"ai.onnx.ml:TreeEnsembleRegressor", 1, takes(1), tree_regressor},
  };
}

}  // namespace ulna::onnx
