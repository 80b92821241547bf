#include <algorithm>
#include <vector>

#include <ulna/backend/ops/detection.hpp>

#include "base/arithmetic.hpp"
#include "ops/definition.hpp"
#include "ops/support/suppression.hpp"

namespace ulna::op {

Results infer(const SuppressOverlaps& op, const Inputs& in) {
  in.expect(4, 5);
  check_all_float32(in);
  check_rank(in[1], 3);
  const Extents& scores = in[1].shape;
  check_shape(in[0], {scores[0], scores[2], 4});
  for (size_t i = 2; i < in.size(); ++i) {
    check_model(in[i].shape.elements() == 1, "threshold {} should have one element", in[i]);
  }
  const bool is_limited = op.limit != SuppressOverlaps::unlimited;
  check_model(op.limit >= 0 || !is_limited, "the limit {} is negative", op.limit);
  const Extent rows = scores.elements(0, 2) * (is_limited ? Extent(op.limit) : scores[2]);
  Results results{{DataType::int64, {rows, 3}}, {DataType::int64, {1}}};
  if (in.size() > 4) results.push_back({DataType::float32, {rows}});
  return results;
}

void evaluate(const Context& context, const SuppressOverlaps& op, Tensors in, Tensors out) {
  std::vector workspace = context.workspace<std::byte>(workspace_bytes(op, in[1].shape()));
  suppress(context, op, in, out, workspace.data());
}

Results infer(const Detect& op, const Inputs& in) {
  in.expect(5);
  check_all_float32(in);
  check_rank(in[3], 3);
  const Extent boxes = in[3].shape[1];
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
  std::vector workspace = context.workspace<std::byte>(workspace_bytes(op, in[3].shape()));
  suppress(context, op, in, out, workspace.data());
}

Family detection_family() {
  return family_of<SuppressOverlaps, Detect>();
}

}  // namespace ulna::op
