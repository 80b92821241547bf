#include <algorithm>
#include <cmath>
#include <vector>

#include <ulna/backend/ops/classifiers.hpp>

#include "ops/definition.hpp"
#include "ops/support/forest.hpp"

namespace ulna::op {
namespace {

template <class Real>
void walk_forest(const Context& context, const Forest& op, Tensors in, const Tensor& out) {
  const auto* const nodes =
      reinterpret_cast<const ForestNode<OrderedBits<Real>>*>(in[1].bytes().data());
  const std::span scores = out.mutable_values<Real>();
  std::ranges::fill(scores, first_score<Real>(op.kind));
  for (int64_t row = 0; row < in[0].shape()[0]; ++row) {
    const Real* const features = in[0].values<Real>().data() + row * in[0].shape()[1];
    for (int64_t place : in[2].values<int32_t>()) {
      context.check_cancelled();
      while (nodes[place].next[0] != place) {
        const auto& node = nodes[place];
        const Real feature = features[node.source / 2];
        const bool is_below =
            std::isnan(feature) ? node.source % 2 == 1 : ordered_bits(feature) <= node.limit;
        place = node.next[is_below ? 0 : 1];
      }
      cast_votes(op.kind, in[3].values<int32_t>().data(), in[4].values<Real>().data(),
                 nodes[place].limit, &scores[row * op.targets]);
    }
  }
}

/// Minimises `p Q p` among the `chances` that add up to 1, a class at a time.
void couple(const Context& context, std::span<const double> q, std::span<double> chances) {
  constexpr int most_rounds = 100;
  const int64_t classes = std::ssize(chances);
  const double tolerance = 0.005 / static_cast<double>(classes);
  std::ranges::fill(chances, 1 / static_cast<double>(classes));
  std::vector<double> slopes(classes);
  for (int round = 0; round < most_rounds; ++round) {
    context.check_cancelled();
    for (int64_t i = 0; i < classes; ++i) slopes[i] = dot(&q[i * classes], chances.data(), classes);
    double cost = dot(slopes.data(), chances.data(), classes);
    const auto is_level = [&](double slope) { return std::abs(slope - cost) < tolerance; };
    if (std::ranges::all_of(slopes, is_level)) return;
    for (int64_t i = 0; i < classes; ++i) {
      const double* const row = &q[i * classes];
      const double step = (cost - slopes[i]) / row[i];
      chances[i] += step;
      cost = (cost + step * (step * row[i] + 2 * slopes[i])) / ((1 + step) * (1 + step));
      for (int64_t j = 0; j < classes; ++j) {
        slopes[j] = (slopes[j] + step * row[j]) / (1 + step);
        chances[j] /= 1 + step;
      }
    }
  }
}

}  // namespace

void check_forest(const Context& context, const Forest& op, int64_t features, const Tensor& nodes,
                  const Tensor& roots, const Tensor& targets) {
  const int64_t count = nodes.shape()[0];
  for (int64_t place = 0; place < count; ++place) {
    std::array<int64_t, 4> fields{};
    load(context, nodes, 4 * place, std::span<int64_t>(fields));
    const auto [limit, source, below, above] = fields;
    const bool is_leaf = below == place && above == place && source == 0;
    check_model(is_leaf ? limit >= 0 && limit < count_of(targets)
                        : std::min(below, above) > place && std::max(below, above) < count,
                "node {} of its trees leads nowhere", place);
    check_model(is_leaf || (source >= 0 && source / 2 < features),
                "its trees read feature {}, but a row has only {}", source / 2, features);
  }
  for (const int32_t root : roots.values<int32_t>())
    check_model(root >= 0 && root < count, "its trees have no node {}", root);
  const std::span votes = targets.values<int32_t>();
  const auto has_score = [&](int32_t target) { return std::max(target, ~target) < op.targets; };
  check_model(std::ranges::all_of(votes, has_score) && (votes.empty() || votes.back() < 0),
              "its trees vote for more than {} targets", op.targets);
}

Results infer(const Forest& op, const Inputs& in) {
  in.expect(5);
  const DataType type = in[0].type;
  check_type(in[0], type == DataType::float32 || type == DataType::float64);
  check_rank(in[0], 2);
  check_type(in[1], in[1].type == (type == DataType::float32 ? DataType::int32 : DataType::int64));
  check_rank(in[1], 2);
  check_shape(in[1], {in[1].shape[0], 4});
  for (const size_t list : {2, 3}) {
    check_type(in[list], in[list].type == DataType::int32);
    check_rank(in[list], 1);
  }
  check_same_type(in[0], in[4]);
  check_shape(in[4], in[3].shape);
  check_supported(op.kind != ReduceKind::mean && op.kind != ReduceKind::product,
                  "is not implemented for a {}", name_of(op.kind));
  check_model(op.targets > 0, "it can't have {} targets", op.targets);
  return {{type, {in[0].shape[0], op.targets}}};
}

void evaluate(const Context& context, const Forest& op, Tensors in, Tensors out) {
  check_forest(context, op, in[0].shape()[1], in[1], in[2], in[3]);
  (in[0].type() == DataType::float32 ? walk_forest<float> : walk_forest<double>)(context, op, in,
                                                                                 out[0]);
}

Results infer(const CouplePairs& /*op*/, const Inputs& in) {
  in.expect(1);
  check_all_float32(in);
  check_rank(in[0], 3);
  const Extents& shape = in[0].shape;
  check_shape(in[0], {shape[0], shape[1], shape[1]});
  return {{DataType::float32, {shape[0], shape[1]}}};
}

void evaluate(const Context& context, const CouplePairs& /*op*/, Tensors in, Tensors out) {
  const int64_t classes = in[0].shape()[1];
  std::vector q = context.workspace<double>(classes * classes);
  std::vector<double> chances(classes);
  for (int64_t row = 0; row < in[0].shape()[0]; ++row) {
    const float* const pairs = in[0].values<float>().data() + row * classes * classes;
    std::ranges::fill(q, 0);
    for (int64_t i = 0; i < classes; ++i) {
      for (int64_t j = 0; j < classes; ++j) {
        if (i == j) continue;
        const double loses = pairs[j * classes + i];
        q[i * classes + i] += loses * loses;
        q[i * classes + j] = -loses * pairs[i * classes + j];
      }
    }
    couple(context, q, chances);
    store(context, out[0], row * classes, std::span(chances));
  }
}

Family classifiers_family() {
  return family_of<Forest, CouplePairs>();
}

}  // namespace ulna::op
