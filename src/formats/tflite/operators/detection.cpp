#include <algorithm>
#include <array>
#include <queue>

#include <ulna/backend/context.hpp>

#include "base/function_ref.hpp"
#include "base/interruptible.hpp"
#include "formats/common/axes.hpp"
#include "formats/tflite/call.hpp"
#include "ops/support/portable_math.hpp"

// Non-maximum suppression. LiteRT's forms have outputs of fixed size, and differ from the core
// operator at ties and in soft suppression, so they run as host code.

namespace ulna::tflite {
namespace {

struct Box {
  float top = 0;
  float left = 0;
  float bottom = 0;
  float right = 0;

  float area() const { return (bottom - top) * (right - left); }
};

/// Intersection over union.
float overlap(const Box& a, const Box& b) {
  if (a.area() <= 0 || b.area() <= 0) return 0;
  const float height = std::min(a.bottom, b.bottom) - std::max(a.top, b.top);
  const float width = std::min(a.right, b.right) - std::max(a.left, b.left);
  const float shared = std::max(height, 0.0F) * std::max(width, 0.0F);
  return shared / (a.area() + b.area() - shared);
}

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

struct Suppression {
  int64_t limit;
  float least_score;
  /// A box is dropped if it overlaps a chosen one by this much or more.
  float fatal_overlap;
  /// If positive, lesser overlaps lower a box's score by a Gaussian of this variance.
  float softness = 0;

  /// The chosen boxes, best first. `scores` are `stride` apart.
  std::vector<Candidate> choose(const Context& context, const float* scores, int64_t count,
                                int64_t stride, FunctionRef<Box(int64_t)> box_at) const {
    context.require_room(count, 3 * sizeof(Candidate));
    std::vector<Candidate> all;
    for (int64_t i = 0; i < count; ++i) {
      if (scores[i * stride] >= least_score) all.push_back({scores[i * stride], i});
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
      const float shared = overlap(next.box, chosen[i - 1].box);
      if (shared >= fatal_overlap) return false;
      if (softness > 0) {
        next.score *= static_cast<float>(portable::exp(-0.5F / softness * shared * shared));
      }
    }
    next.compared = chosen.size();
    return next.score >= least_score;
  }
};

float just_above(float x) {
  return std::nextafter(x, HUGE_VALF);
}

void clear(std::span<const Tensor> tensors) {
  for (const Tensor& tensor : tensors) std::ranges::fill(tensor.mutable_bytes(), std::byte{0});
}

// ---- NON_MAX_SUPPRESSION ----

/// boxes, scores, overlap threshold, score threshold, softness -> indices, scores, count.
void suppress(const Context& context, std::span<const Tensor> in, std::span<const Tensor> out) {
  const auto scalar = [&](size_t index) { return in[index].values<float>().front(); };
  const Suppression suppression{out[0].shape()[0], just_above(scalar(3)), scalar(2), scalar(4)};
  const float* corners = in[0].values<float>().data();
  const auto box_at = [&](int64_t index) {
    const float* c = corners + 4 * index;
    return Box{std::min(c[0], c[2]), std::min(c[1], c[3]), std::max(c[0], c[2]),
               std::max(c[1], c[3])};
  };
  const auto chosen =
      suppression.choose(context, in[1].values<float>().data(), in[1].shape()[0], 1, box_at);
  clear(out);
  for (size_t i = 0; i < chosen.size(); ++i) {
    out[0].mutable_values<int32_t>()[i] = static_cast<int32_t>(chosen[i].index);
    out[1].mutable_values<float>()[i] = chosen[i].score;
  }
  out[2].mutable_values<int32_t>()[0] = static_cast<int32_t>(chosen.size());
}

template <bool Soft>
void non_max_suppression(Call& call) {
  Builder& b = call.b;
  const int64_t limit = call.integer(2);
  const ValueId boxes = call.real_input(0);
  const ValueId scores = call.real_input(1);
  check_model(b.rank(scores) == 1 && b.shape(boxes) == Shape{b.shape(scores)[0], 4},
              "boxes {} don't suit scores {}", b.shape(boxes), b.shape(scores));
  const auto scalar = [&](int index) { return b.reshape(call.real_input(index), {}); };
  const TensorInfo indices{DataType::int32, {limit}};
  const TensorInfo chosen_scores{DataType::float32, {limit}};
  const TensorInfo count{DataType::int32};
  const ValueIds results =
      b.on_host("non_max_suppression",
                {boxes, scores, scalar(3), scalar(4), Soft ? scalar(5) : b.scalar_like(scores, 0)},
                {indices, chosen_scores, count}, suppress);
  call.set_output(0, results[0]);
  if (Soft) call.set_output(1, results[1]);
  call.set_output(Soft ? 2 : 1, results[2]);
}

// ---- TFLite_Detection_PostProcess ----

/// Decodes an SSD's boxes against its anchors, and chooses among them.
class Detector {
 public:
  explicit Detector(const Settings& settings)
      : suppression_{settings.integer("max_detections"), settings.real("nms_score_threshold"),
                     just_above(settings.real("nms_iou_threshold"))},
        class_by_class_(settings.flag("use_regular_nms")),
        limit_per_class_(settings.integer("detections_per_class", 100)),
        classes_per_box_(settings.integer("max_classes_per_detection")),
        scales_{settings.real("y_scale"), settings.real("x_scale"), settings.real("h_scale"),
                settings.real("w_scale")} {
    check_model(suppression_.limit >= 0 && limit_per_class_ > 0 && classes_per_box_ > 0 &&
                    settings.integer("num_classes") > 0,
                "its options don't give positive numbers of classes and detections");
  }

  int64_t capacity() const { return suppression_.limit * classes_per_box_; }

  /// offsets [1, N, 4 or more], anchors [N, 4], scores [1, N, classes], each box's best score ->
  /// boxes, classes, scores, count.
  void operator()(const Context& context, std::span<const Tensor> in,
                  std::span<const Tensor> out) const {
    const auto box_at = [&](int64_t index) {
      return decode(&in[0].values<float>()[index * in[0].shape()[2]],
                    &in[1].values<float>()[index * 4]);
    };
    clear(out);
    const size_t count = class_by_class_ ? detect_by_class(context, in[2], box_at, out)
                                         : detect(context, in[2], in[3], box_at, out);
    out[3].mutable_values<float>()[0] = static_cast<float>(count);
  }

 private:
  /// Both are centre and size, with y before x.
  Box decode(const float* offsets, const float* anchor) const {
    const auto centre = [&](int i) {
      return static_cast<float>(offsets[i] / scales_[i] * anchor[i + 2] + anchor[i]);
    };
    const auto half = [&](int i) {
      return static_cast<float>(0.5 * portable::exp(offsets[i + 2] / scales_[i + 2]) *
                                anchor[i + 2]);
    };
    return {centre(0) - half(0), centre(1) - half(1), centre(0) + half(0), centre(1) + half(1)};
  }

  static void report(std::span<const Tensor> out, int64_t place, const Box& box, int64_t label,
                     float score) {
    std::ranges::copy(std::array{box.top, box.left, box.bottom, box.right},
                      &out[0].mutable_values<float>()[place * 4]);
    out[1].mutable_values<float>()[place] = static_cast<float>(label);
    out[2].mutable_values<float>()[place] = score;
  }

  /// Boxes compete by their best scores, whatever the class.
  size_t detect(const Context& context, const Tensor& scores, const Tensor& best,
                FunctionRef<Box(int64_t)> box_at, std::span<const Tensor> out) const {
    const int64_t classes = scores.shape()[2];
    const int64_t listed = std::min(classes_per_box_, classes);
    const auto chosen =
        suppression_.choose(context, best.values<float>().data(), best.shape()[1], 1, box_at);
    std::vector<Candidate> labels = context.workspace<Candidate>(classes);
    for (int64_t i = 0; i < std::ssize(chosen); ++i) {
      for (int64_t label = 0; label < classes; ++label) {
        const float score = scores.values<float>()[chosen[i].index * classes + label];
        labels[label] = {std::isnan(score) ? -HUGE_VALF : score, label};
      }
      std::partial_sort(labels.begin(), labels.begin() + listed, labels.end(),
                        Interruptible(context, [](const Candidate& a, const Candidate& b) {
                          return b < a;
                        }).ref());
      for (int64_t k = 0; k < listed; ++k) {
        report(out, i * classes_per_box_ + k, chosen[i].box, labels[k].index, labels[k].score);
      }
    }
    return chosen.size();
  }

  size_t detect_by_class(const Context& context, const Tensor& scores,
                         FunctionRef<Box(int64_t)> box_at, std::span<const Tensor> out) const {
    const int64_t classes = scores.shape()[2];
    Suppression each = suppression_;
    each.limit = std::min(each.limit, limit_per_class_);
    std::vector<Candidate> all;
    for (int64_t label = 0; label < classes; ++label) {
      context.require_room(all.size(), 3 * sizeof(Candidate));
      const float* column = scores.values<float>().data() + label;
      for (const Candidate& found :
           each.choose(context, column, scores.shape()[1], classes, box_at)) {
        all.push_back({found.score, label, 0, found.box});
      }
    }
    std::ranges::stable_sort(all, Interruptible(context, std::greater()).ref(), &Candidate::score);
    const int64_t count = std::min(std::ssize(all), suppression_.limit);
    for (int64_t i = 0; i < count; ++i) report(out, i, all[i].box, all[i].index, all[i].score);
    return count;
  }

  Suppression suppression_;
  bool class_by_class_;
  int64_t limit_per_class_;
  int64_t classes_per_box_;
  std::array<double, 4> scales_;
};

void detection_post_process(Call& call) {
  Builder& b = call.b;
  const Detector detector(call.settings);
  const ValueId offsets = call.real_input(0);
  const ValueId anchors = call.real_input(2);
  const Shape all = b.shape(call.input(1));
  lower::require_rank(b.shape(offsets), 3, "the box offsets");
  lower::require_rank(all, 3, "the scores");
  const int64_t classes = call.settings.integer("num_classes");
  check_model(all[0] == 1 && all[1] > 0 && b.shape(offsets)[0] == 1 &&
                  b.shape(offsets)[1] == all[1] && b.shape(offsets)[2] >= 4 &&
                  b.shape(anchors) == Shape{all[1], 4} &&
                  (all[2] == classes || all[2] == classes + 1),
              "offsets {}, scores {} and anchors {} don't suit one image and {} classes",
              b.shape(offsets), all, b.shape(anchors), classes);

  // An extra first class is the background.
  const ValueId scores = to_real(b, b.slice(call.input(1), 2, all[2] - classes, classes));
  const ValueId best = b.add(op::Reduce{ReduceKind::maximum, Axes::only(2)}, {scores});
  const TensorInfo boxes{DataType::float32, {1, detector.capacity(), 4}};
  const TensorInfo list{DataType::float32, {1, detector.capacity()}};
  const TensorInfo count{DataType::float32, {1}};
  const ValueIds results =
      b.on_host("detect", {offsets, anchors, scores, best}, {boxes, list, list, count}, detector);
  for (int i = 0; i < std::ssize(results); ++i) call.set_output(i, results[i]);
}

void check_detection(const Operator& node) {
  static_cast<void>(Detector(node.settings));
}

}  // namespace

std::span<const Rule> detection_rules() {
  using namespace types;
  static constexpr Rule rules[] = {
      {"NON_MAX_SUPPRESSION_V4", 1, f32, non_max_suppression<false>},
      {"NON_MAX_SUPPRESSION_V5", 1, f32, non_max_suppression<true>},
      {"TFLite_Detection_PostProcess", 1, f32 | u8, detection_post_process, 0, check_detection,
       true},
  };
  return rules;
}

}  // namespace ulna::tflite
