#include <algorithm>
#include <array>
#include <queue>
#include <vector>

#include <ulna/backend/ops/detection.hpp>

#include "base/arithmetic.hpp"
#include "base/interruptible.hpp"
#include "ops/definition.hpp"
#include "ops/support/portable_math.hpp"

namespace ulna::op {
namespace {

struct Box {
  float top = 0;
  float left = 0;
  float bottom = 0;
  float right = 0;

  static Box between(const float* corners) {
    return {std::min(corners[0], corners[2]), std::min(corners[1], corners[3]),
            std::max(corners[0], corners[2]), std::max(corners[1], corners[3])};
  }
  float area() const { return (bottom - top) * (right - left); }
};

float intersection_over_union(const Box& a, const Box& b) {
  if (a.area() <= 0 || b.area() <= 0) return 0;
  const float height = std::min(a.bottom, b.bottom) - std::max(a.top, b.top);
  const float width = std::min(a.right, b.right) - std::max(a.left, b.left);
  const float shared = std::max(height, 0.0F) * std::max(width, 0.0F);
  return shared / (a.area() + b.area() - shared);
}

using BoxAt = FunctionRef<Box(int64_t)>;

struct Candidate {
  float score;
  int64_t index;
  /// How many of the chosen boxes it has been compared with.
  size_t compared = 0;
  Box box{};

  /// Worse: of equal scores, the later one.
  bool operator<(const Candidate& other) const {
    return score != other.score ? score < other.score : index > other.index;
  }
};

struct Threshold {
  float value;
  bool inclusive = false;

  bool is_passed_by(float x) const { return inclusive ? x >= value : x > value; }
};

struct Suppression {
  int64_t limit;
  Threshold good_score;
  /// A box is dropped if its overlap with a chosen one passes this.
  Threshold fatal_overlap;
  /// If positive, lesser overlaps lower a box's score by a Gaussian of this variance.
  float softness = 0;

  /// The chosen boxes, best first. `scores` are `stride` apart.
  std::vector<Candidate> choose(const Context& context, const float* scores, int64_t count,
                                int64_t stride, BoxAt box_at) const {
    context.require_room(count, 3 * sizeof(Candidate));
    std::vector<Candidate> all;
    for (int64_t i = 0; i < count; ++i) {
      if (good_score.is_passed_by(scores[i * stride])) all.push_back({scores[i * stride], i});
    }
    std::priority_queue<Candidate> queue({}, std::move(all));
    std::vector<Candidate> chosen;
    while (std::ssize(chosen) < limit && !queue.empty()) {
      context.check_cancelled();
      Candidate next = queue.top();
      queue.pop();
      const float before = next.score;
      if (next.compared == 0) next.box = box_at(next.index);
      if (!survives(next, chosen)) continue;
      if (next.score == before) {
        chosen.push_back(next);
      } else {
        queue.push(next);
      }
    }
    return chosen;
  }

  bool survives(Candidate& next, std::span<const Candidate> chosen) const {
    for (size_t i = chosen.size(); i > next.compared; --i) {
      const float shared = intersection_over_union(next.box, chosen[i - 1].box);
      if (fatal_overlap.is_passed_by(shared)) return false;
      if (softness > 0) {
        next.score *= static_cast<float>(portable::exp(-0.5F / softness * shared * shared));
      }
    }
    next.compared = chosen.size();
    return good_score.is_passed_by(next.score);
  }
};

Box decode_box(const float* offsets, const float* divisors, const float* anchor) {
  const auto offset = [&](int i) { return double{offsets[i]} / divisors[i]; };
  const auto centre = [&](int i) {
    return static_cast<float>(offset(i) * anchor[i + 2] + anchor[i]);
  };
  const auto half = [&](int i) {
    return static_cast<float>(0.5 * portable::exp(offset(i + 2)) * anchor[i + 2]);
  };
  return {centre(0) - half(0), centre(1) - half(1), centre(0) + half(0), centre(1) + half(1)};
}

/// The index of `found` is its class.
void report_detection(Tensors out, int64_t place, const Candidate& found) {
  const auto [top, left, bottom, right] = found.box;
  std::ranges::copy(std::array{top, left, bottom, right},
                    &out[0].mutable_values<float>()[place * 4]);
  out[1].mutable_values<float>()[place] = static_cast<float>(found.index);
  out[2].mutable_values<float>()[place] = found.score;
}

int64_t detect_by_best_score(const Context& context, const Detect& op, Tensors in, BoxAt box_at,
                             Tensors out) {
  const int64_t classes = in[3].shape()[2];
  const int64_t listed = std::min(op.classes_per_box, classes);
  const Suppression suppression{op.limit, {op.least_score, true}, {op.overlap_threshold}};
  const auto chosen =
      suppression.choose(context, in[4].values<float>().data(), count_of(in[4]), 1, box_at);
  const auto is_better = [](const Candidate& a, const Candidate& b) { return b < a; };
  std::vector<Candidate> labels = context.workspace<Candidate>(classes);
  for (int64_t i = 0; i < std::ssize(chosen); ++i) {
    for (int64_t label = 0; label < classes; ++label) {
      const float score = in[3].values<float>()[chosen[i].index * classes + label];
      labels[label] = {std::isnan(score) ? -HUGE_VALF : score, label, 0, chosen[i].box};
    }
    std::partial_sort(labels.begin(), labels.begin() + listed, labels.end(),
                      Interruptible(context, is_better).ref());
    for (int64_t k = 0; k < listed; ++k)
      report_detection(out, i * op.classes_per_box + k, labels[k]);
  }
  return std::ssize(chosen);
}

int64_t detect_by_class(const Context& context, const Detect& op, Tensors in, BoxAt box_at,
                        Tensors out) {
  const int64_t classes = in[3].shape()[2];
  const Suppression each{
      std::min(op.limit, op.limit_per_class), {op.least_score, true}, {op.overlap_threshold}};
  std::vector<Candidate> all;
  for (int64_t label = 0; label < classes; ++label) {
    context.require_room(all.size(), 3 * sizeof(Candidate));
    const float* column = in[3].values<float>().data() + label;
    for (const Candidate& found : each.choose(context, column, in[3].shape()[1], classes, box_at)) {
      all.push_back({found.score, label, 0, found.box});
    }
  }
  std::ranges::stable_sort(all, Interruptible(context, std::greater()).ref(), &Candidate::score);
  const int64_t count = std::min(std::ssize(all), op.limit);
  for (int64_t i = 0; i < count; ++i) report_detection(out, i, all[i]);
  return count;
}

}  // namespace

Results infer(const SuppressOverlaps& op, const Inputs& in) {
  in.expect(4, 5);
  check_all_float32(in);
  check_rank(in[1], 3);
  const Shape& scores = in[1].shape;
  check_shape(in[0], {scores[0], scores[2], 4});
  for (size_t i = 2; i < in.size(); ++i) {
    check_model(in[i].shape.elements() == 1, "threshold {} should have one element", in[i]);
  }
  check_model(op.limit >= 0, "the limit {} is negative", op.limit);
  const int64_t rows = checked_mul(scores.elements(0, 2), op.limit);
  Results results{{DataType::int64, {rows, 3}}, {DataType::int64, {1}}};
  if (in.size() > 4) results.push_back({DataType::float32, {rows}});
  return results;
}

void evaluate(const Context& context, const SuppressOverlaps& op, Tensors in, Tensors out) {
  const bool soft = in.size() > 4;
  const auto number = [&](size_t index) { return in[index].values<float>()[0]; };
  const Suppression suppression{op.limit, {number(3)}, {number(2), soft}, soft ? number(4) : 0};
  const int64_t classes = in[1].shape()[1];
  const int64_t boxes = in[1].shape()[2];
  clear(out);
  int64_t& count = out[1].mutable_values<int64_t>()[0];
  // The other extents of empty scores may be too vast to walk.
  for (int64_t row = 0; row * boxes < count_of(in[1]); ++row) {
    const float* corners = &in[0].values<float>()[row / classes * boxes * 4];
    const float* scores = &in[1].values<float>()[row * boxes];
    const auto box_at = [&](int64_t index) { return Box::between(corners + 4 * index); };
    for (const Candidate& taken : suppression.choose(context, scores, boxes, 1, box_at)) {
      std::ranges::copy(std::array{row / classes, row % classes, taken.index},
                        &out[0].mutable_values<int64_t>()[3 * count]);
      if (soft) out[2].mutable_values<float>()[count] = taken.score;
      ++count;
    }
  }
}

Results infer(const Detect& op, const Inputs& in) {
  in.expect(5);
  check_all_float32(in);
  check_rank(in[3], 3);
  const int64_t boxes = in[3].shape[1];
  check_model(in[3].shape[0] == 1 && in[3].shape.elements() > 0,
              "{} are not the scores of one image", in[3]);
  check_shape(in[0], {1, boxes, std::max<int64_t>(in[0].shape.back(), 4)});
  check_shape(in[1], {4});
  check_shape(in[2], {boxes, 4});
  check_shape(in[4], {1, boxes, 1});
  check_model(op.limit >= 0 && op.classes_per_box > 0, "can't give {} boxes of {} classes each",
              op.limit, op.classes_per_box);
  const ValueInfo list{DataType::float32, {1, checked_mul(op.limit, op.classes_per_box)}};
  return {{DataType::float32, {1, list.shape[1], 4}}, list, list, {DataType::float32, {1}}};
}

void evaluate(const Context& context, const Detect& op, Tensors in, Tensors out) {
  const auto box_at = [&](int64_t index) {
    return decode_box(&in[0].values<float>()[index * in[0].shape()[2]],
                      in[1].values<float>().data(), &in[2].values<float>()[index * 4]);
  };
  clear(out);
  const auto detect = op.limit_per_class > 0 ? detect_by_class : detect_by_best_score;
  out[3].mutable_values<float>()[0] = static_cast<float>(detect(context, op, in, box_at, out));
}

Family detection_family() {
  return family_of<SuppressOverlaps, Detect>();
}

}  // namespace ulna::op
