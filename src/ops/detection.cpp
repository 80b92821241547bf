#include <algorithm>
#include <array>
#include <utility>
#include <vector>

#include <ulna/backend/ops/detection.hpp>

#include "base/arithmetic.hpp"
#include "ops/definition.hpp"

namespace ulna::op {
namespace {

struct Box {
  float top;
  float left;
  float bottom;
  float right;

  static Box between(const float* corners) {
    return {std::min(corners[0], corners[2]), std::min(corners[1], corners[3]),
            std::max(corners[0], corners[2]), std::max(corners[1], corners[3])};
  }
  float area() const { return (bottom - top) * (right - left); }
};

float intersection_over_union(const Box& a, const Box& b) {
  const Box both{std::max(a.top, b.top), std::max(a.left, b.left), std::min(a.bottom, b.bottom),
                 std::min(a.right, b.right)};
  if (both.bottom <= both.top || both.right <= both.left) return 0;
  return both.area() / (a.area() + b.area() - both.area());
}

struct Suppression {
  int64_t limit;
  float overlap_threshold;
  float score_threshold;

  /// The boxes that survive, best first.
  std::vector<int64_t> select(const Context& context, const float* corners,
                              std::span<const float> scores) const {
    // A heap, because the limit often ends the search early. Negated indices make the first of
    // equal scores the greatest.
    std::vector<std::pair<float, int64_t>> candidates;
    for (int64_t i = 0; i < std::ssize(scores); ++i) {
      if (scores[i] > score_threshold) candidates.emplace_back(scores[i], -i);
    }
    std::ranges::make_heap(candidates);

    std::vector<int64_t> indices;
    std::vector<Box> taken;
    for (; !candidates.empty() && std::ssize(taken) < limit; candidates.pop_back()) {
      context.check_cancelled();
      std::ranges::pop_heap(candidates);
      const int64_t index = -candidates.back().second;
      const Box box = Box::between(corners + 4 * index);
      const auto hides = [&](const Box& better) {
        return intersection_over_union(box, better) > overlap_threshold;
      };
      if (std::ranges::any_of(taken, hides)) continue;
      taken.push_back(box);
      indices.push_back(index);
    }
    return indices;
  }
};

}  // namespace

Results infer(const SuppressOverlaps& op, const Inputs& in) {
  in.expect(4);
  for (size_t i = 0; i < in.size(); ++i) check_type(in[i], in[i].type == DataType::float32);
  check_rank(in[1], 3);
  const Shape& scores = in[1].shape;
  check_shape(in[0], {scores[0], scores[2], 4});
  check_model(in[2].shape.elements() == 1 && in[3].shape.elements() == 1,
              "thresholds {} and {} should have one element each", in[2], in[3]);
  check_model(op.limit >= 0, "the limit {} is negative", op.limit);
  const int64_t rows = checked_mul(scores.elements(0, 2), op.limit);
  return {{DataType::int64, {rows, 3}}, {DataType::int64, {1}}};
}

void evaluate(const Context& context, const SuppressOverlaps& op, Tensors in, Tensors out) {
  const Suppression suppression{op.limit, in[2].values<float>()[0], in[3].values<float>()[0]};
  // The other extents of empty scores may be too vast to walk.
  const int64_t batches = in[1].size() == 0 ? 0 : in[1].shape()[0];
  const int64_t classes = in[1].shape()[1];
  const int64_t boxes = in[1].shape()[2];
  const std::span<int64_t> triples = out[0].mutable_values<int64_t>();
  auto next = triples.begin();
  for (int64_t batch = 0; batch < batches; ++batch) {
    const float* corners = in[0].values<float>().data() + batch * boxes * 4;
    for (int64_t kind = 0; kind < classes; ++kind) {
      const auto scores = in[1].values<float>().subspan((batch * classes + kind) * boxes, boxes);
      for (const int64_t box : suppression.select(context, corners, scores)) {
        next = std::ranges::copy(std::array{batch, kind, box}, next).out;
      }
    }
  }
  std::fill(next, triples.end(), 0);
  out[1].mutable_values<int64_t>()[0] = (next - triples.begin()) / 3;
}

Family detection_family() {
  return family_of<SuppressOverlaps>();
}

}  // namespace ulna::op
