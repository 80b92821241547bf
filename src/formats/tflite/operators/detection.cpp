#include <array>

#include "formats/tflite/node.hpp"

namespace ulna::tflite {
namespace {

template <bool Soft>
Term non_max_suppression(const TfliteNode& node) {
  const op::SuppressOverlaps suppress{node.known_integer(2)};
  check_model(suppress.limit >= 0, "the limit {} is negative", suppress.limit);
  const Term boxes = node.real_input(0);
  const Term scores = node.real_input(1);
  check_model(scores.rank() == 1 && boxes.shape() == Extents{scores.elements(), 4},
              "boxes {} don't suit scores {}", boxes.shape(), scores.shape());
  const Term softness = Soft ? node.real_input(5) : scores.scalar(0);
  const std::vector<Term> taken = boxes.unsqueeze(0).apply_all(
      suppress, {scores.along(2, 3), node.real_input(3), node.real_input(4), softness});
  if (Soft) node.set_output(1, taken[2]);
  node.set_output(Soft ? 2 : 1, taken[1].cast(DataType::int32).squeeze(0));
  return taken[0].at(1, 2).cast(DataType::int32);
}

Term detection_post_process(const TfliteNode& node) {
  const Settings& settings = node.settings;
  const Term all = node.input(1);
  lower::require_rank(all.shape(), 3, "the scores");
  const int64_t classes = settings.integer("num_classes");
  // An extra first class is the background.
  const int64_t extra = all.extent(2) - classes;
  check_model(extra == 0 || extra == 1, "scores {} don't suit {} classes", all.shape(), classes);
  const Term scores = to_real(all.slice(2, extra, classes));
  const std::array<double, 4> divisors{settings.real("y_scale"), settings.real("x_scale"),
                                       settings.real("h_scale"), settings.real("w_scale")};

  op::Detect detect{settings.integer("max_detections"), settings.real("nms_score_threshold"),
                    settings.real("nms_iou_threshold"),
                    settings.integer("max_classes_per_detection")};
  if (settings.flag("use_regular_nms"))
    detect.limit_per_class = settings.integer("detections_per_class", 100);
  const Term best = scores.reduce(ReduceKind::maximum, Axes::only(2));
  const std::vector<Term> results = node.real_input(0).apply_all(
      detect, {scores.constant({4}, divisors), node.real_input(2), scores, best});
  for (int i = 1; i < std::ssize(results); ++i) node.set_output(i, results[i]);
  return results[0];
}

void check_detection(const Operator& source) {
  const Settings& settings = source.settings;
  check_model(settings.integer("max_detections") >= 0 &&
                  settings.integer("detections_per_class", 100) > 0 &&
                  settings.integer("max_classes_per_detection") > 0 &&
                  settings.integer("num_classes") > 0,
              "its options don't give positive numbers of classes and detections");
}

}  // namespace

std::vector<Rule> detection_rules() {
  using namespace types;
  return {
      {"NON_MAX_SUPPRESSION_V4", 1, f32, non_max_suppression<false>},
      {"NON_MAX_SUPPRESSION_V5", 1, f32, non_max_suppression<true>},
      {"TFLite_Detection_PostProcess", 1, f32 | u8, detection_post_process, 0, check_detection,
       true},
  };
}

}  // namespace ulna::tflite
