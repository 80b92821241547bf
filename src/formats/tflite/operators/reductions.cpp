#include "formats/common/reductions.hpp"

#include "formats/common/indices.hpp"
#include "formats/tflite/operators/tables.hpp"
#include "graph/axes.hpp"

namespace ulna::tflite {
namespace {

Axes reduced_axes(const TfliteNode& node) {
  const std::vector<int64_t> axes = node.known_integers(1);
  const int rank = node.input(0).rank();
  return rank == 0 ? Axes{} : lower::checked_axes(axes, rank);
}

/// Removes the reduced axes, unless the node keeps them.
Term drop_axes(const TfliteNode& node, Term reduced) {
  if (node.settings.flag("keep_axes")) return reduced;
  return reduced.reshape(lower::without_axes(reduced.shape(), reduced_axes(node)));
}

template <ReduceKind Kind>
Term extremum(const TfliteNode& node) {
  return drop_axes(node, node.input(0).reduce(Kind, reduced_axes(node)));
}

template <ReduceKind Kind>
Term total(const TfliteNode& node) {
  const op::Reduce reduce{Kind, reduced_axes(node), usual_rounding(node.input(0))};
  return drop_axes(node, node.input(0).apply(reduce, {}, node.encoding()));
}

Term quantized_product(const TfliteNode& node) {
  const Axes axes = reduced_axes(node);
  const Term x = node.input(0);
  Shape order;
  Extents shape = x.shape();
  for (const bool reduced : {false, true}) {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (axes.contains(axis) != reduced) continue;
      order.push_back(axis);
      if (reduced) shape[axis] = 1;
    }
  }
  check_supported(x.elements() > 0, "is not implemented for empty quantised input");
  const Term rows = x.transpose(order).reshape({shape.elements(), -1});
  return drop_axes(node, rows.apply(op::QuantizedProduct{}, {}, node.encoding()).reshape(shape));
}

Term reduce_prod(const TfliteNode& node) {
  if (node.encoding().quantization) return quantized_product(node);
  return total<ReduceKind::product>(node);
}

template <bool Greatest>
Term arg_extremum(const TfliteNode& node) {
  const int64_t axis = node.known_integer(1);
  return lower::arg_extremum(node.input(0), axis, {Greatest}).cast(node.encoding().type);
}

Term top_k(const TfliteNode& node) {
  const Extent count = node.known_extent(1);
  const Term x = node.input(0);
  const std::vector<Term> best = x.apply_all(Op(op::TopK{x.axis(-1)}).with_extent("count", count));
  node.set_output(1, best[1].cast(node.declared_output(1).info.type));
  return best[0];
}

Term cumsum(const TfliteNode& node) {
  const Term x = node.input(0);
  return x.apply(op::Cumulate{ReduceKind::sum, x.axis(node.known_integer(1)),
                              node.settings.flag("exclusive"), node.settings.flag("reverse")});
}

Term l2_normalization(const TfliteNode& node) {
  const Term x = node.input(0);
  if (is_float(x.type())) {
    const Term norm = (x * x).sum(-1).apply(UnaryKind::sqrt);
    return (x / norm.clamp({.min = 1e-6})).clamp(fused_bounds(node));
  }
  const op::Rescale narrow{fused_bounds(node), Rounding::fixed_point};
  return x.apply(op::QuantizedL2Normalize{}).apply(narrow, {}, node.encoding());
}

Term local_response_normalization(const TfliteNode& node) {
  const Settings& settings = node.settings;
  const int64_t radius = settings.integer("radius");
  return lower::normalize_locally(node.input(0), {-1, radius, radius, settings.real("bias"),
                                                  settings.real("alpha"), settings.real("beta")});
}

}  // namespace

std::vector<Rule> reduction_rules() {
  using namespace types;
  using enum ReduceKind;
  constexpr Types numbers = floats | quantized | indices;
  return {
      {"ARG_MAX", 3, numbers | boolean, arg_extremum<true>},
      {"ARG_MIN", 3, numbers | boolean, arg_extremum<false>},
      {"CUMSUM", 1, f32 | indices, cumsum},
      {"L2_NORMALIZATION", 2, f32 | i8 | u8, l2_normalization, 0, check_activation},
      {"LOCAL_RESPONSE_NORMALIZATION", 1, f32, local_response_normalization},
      {"MEAN", 3, numbers, total<mean>},
      {"REDUCE_ALL", 1, boolean, extremum<minimum>},
      {"REDUCE_ANY", 1, boolean, extremum<maximum>},
      {"REDUCE_MAX", 3, numbers, extremum<maximum>},
      {"REDUCE_MIN", 3, numbers, extremum<minimum>},
      {"REDUCE_PROD", 2, floats | i8 | i16 | indices, reduce_prod},
      {"SUM", 2, numbers, total<sum>},
      {"TOPK_V2", 3, numbers, top_k},
  };
}

}  // namespace ulna::tflite
