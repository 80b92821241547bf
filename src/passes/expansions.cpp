#include <span>
#include <utility>
#include <vector>

#include "graph/term.hpp"
#include "ops/support/taps.hpp"
#include "passes/rewrites.hpp"

// Operators as formulas over gathers and arithmetic, for back ends that have only those.
namespace ulna::passes {
namespace {

struct WarpTap {
  Term index;
  /// Empty for a weight of 1.
  Term weight;
};

std::vector<WarpTap> taps_at(op::Warp::Filter filter, Term place) {
  if (filter == op::Warp::Filter::nearest) return {{place.apply(UnaryKind::round)}};
  const Term first = place.apply(UnaryKind::floor);
  const Term t = place - first;
  if (filter == op::Warp::Filter::linear) return {{first, 1 - t}, {first + 1, t}};
  const auto near = [](Term d) { return (d * 1.25 - 2.25) * d * d + 1; };
  const auto far = [](Term d) { return (((d - 5) * d + 8) * d - 4) * -0.75; };
  return {
      {first - 1, far(t + 1)}, {first, near(t)}, {first + 1, near(1 - t)}, {first + 2, far(2 - t)}};
}

/// The same tap with an int64 index inside the image, or inside its border of zeros.
WarpTap confine(const op::Warp& warp, WarpTap tap, int64_t extent) {
  const auto last = static_cast<double>(extent - 1);
  if (warp.outside == op::Warp::Outside::zeros) {
    const Term inside = (tap.index >= 0) & (tap.index < last + 1);
    return {inside.select(tap.index + 1, tap.index.scalar(0)).cast(DataType::int64),
            tap.weight ? inside.select(tap.weight, tap.weight.scalar(0)) : Term()};
  }
  if (warp.outside == op::Warp::Outside::reflection) {
    const op::WarpAxis axis(warp, extent);
    const Term phase = tap.index.apply(BinaryKind::modulo, axis.period);
    tap.index = phase.apply(BinaryKind::minimum, axis.mirror - phase);
  }
  return {tap.index.cast(DataType::int64).clamp({0, last}), tap.weight};
}

Term expand(const op::Warp& warp, Term image, Term points) {
  const int rank = warp.spatial_rank;
  points = points.reshape({points.extent(0), -1, rank});
  std::vector<WarpTap> taps{{}};
  for (int axis = 1; axis <= rank; ++axis) {
    const int64_t extent = image.extent(axis);
    const op::WarpAxis scaling(warp, extent);
    const Term place =
        ((points.at(2, rank - axis) + scaling.shift) * scaling.factor - scaling.margin) / 2;
    // Real zeros, since a weight of 0 would not hide a NaN at the border.
    if (warp.outside == op::Warp::Outside::zeros) image = image.pad(axis, 1, 1);
    const int64_t stride = image.extent(axis);
    std::vector<WarpTap> combined;
    for (const WarpTap& next : taps_at(warp.filter, place)) {
      const auto [index, weight] = confine(warp, next, extent);
      for (const WarpTap& tap : taps)
        combined.push_back(
            {(tap.index ? tap.index * stride : Term()) + index, tap.weight * weight});
    }
    taps = std::move(combined);
  }
  const Term pixels = image.reshape({image.extent(0), -1, image.extent(-1)});
  Term sum;
  for (const auto& [index, weight] : taps) {
    const Term picked = pixels.apply(op::Gather{.axis = 1, .batch_axes = 1}, {index});
    sum = sum + (weight ? picked * weight.unsqueeze(2) : picked);
  }
  return sum;
}

Term expand(const op::Interpolate& op, Term x, Term indices, Term weights) {
  const Extents split{x.shape().elements(0, op.axis), indices.extent(0), indices.extent(1),
                      x.shape().elements(op.axis + 1, x.rank())};
  return (x.gather(op.axis, indices.flatten()).reshape(split) * weights.unsqueeze(2)).sum(2);
}

/// Gives the results of all the steps, and the last state.
ValueIds unroll(const op::LinearAttention& op, std::span<const Term> in) {
  const Shape keys = in[1].shape();
  Term state = in[3];
  std::vector<Term> results;
  for (int64_t step = 0; step < keys[1]; ++step) {
    const auto row = [&](Term all) { return all.at(1, step).unsqueeze(2); };
    Term value = row(in[2]);
    if (op.has_decay) state = state * in[4].at(1, step).apply(UnaryKind::exp).unsqueeze(3);
    if (in.size() > (op.has_decay ? 5 : 4))
      value = row(in.back()).unsqueeze(3) * (value - row(in[1]).apply(op::MatMul{}, {state}));
    state = state + in[1].at(1, step).unsqueeze(3) * value;
    const Term queries = in[0].at(1, step).reshape({keys[0], keys[2], -1, keys[3]});
    results.push_back(
        queries.apply(op::MatMul{}, {state}).reshape({keys[0], 1, in[0].extent(2), -1}));
  }
  return {concat(results, 1) * op.scale, state};
}

ValueIds quantize_dynamically(Term x) {
  const auto extreme = [&](ReduceKind kind) {
    return x.flatten().reduce(kind, Axes::only(0)).reshape({});
  };
  const Term least = extreme(ReduceKind::minimum).clamp({.max = 0});
  const Term step = (extreme(ReduceKind::maximum).clamp({.min = 0}) - least) / UINT8_MAX;
  const Term scale = (step > 0).select(step, step.scalar(1));
  const Term zero_point = (0 - least / scale).apply(UnaryKind::round);
  const auto stored = [](Term steps) {
    return steps.apply(op::Quantize{}, {}, Encoding{DataType::uint8, {1, 0}}).relabel({});
  };
  return {stored((x / scale).apply(UnaryKind::round) + zero_point), scale, stored(zero_point)};
}

/// As the plain running sum or product, with views around it.
Term expand(const op::Cumulate& op, Term x) {
  if (op.reverse) x = x.reverse(op.axis);
  if (op.exclusive) x = x.pad(op.axis, 1, -1, op.kind == ReduceKind::sum ? 0 : 1);
  x = x.apply(op::Cumulate{op.kind, op.axis});
  return op.reverse ? x.reverse(op.axis) : x;
}

}  // namespace

bool has_formula(const Node& node) {
  if (const auto* running = node.as<op::Cumulate>()) return running->exclusive || running->reverse;
  const auto* warp = node.as<op::Warp>();
  return (warp && warp->fades) || node.is<op::Interpolate>() || node.is<op::LinearAttention>() ||
         node.is<op::DynamicQuantize>();
}

Replacement expand_to_formula(Editor& editor, const Node& node) {
  std::vector<Term> in;
  for (const ValueId id : node.inputs) {
    if (editor.shape(id).samples().elements() == 0) return {};
    in.emplace_back(editor, id);
  }
  if (const auto* running = node.as<op::Cumulate>()) return expand(*running, in[0]);
  const Extents shape = editor.shape(node.outputs[0]);
  if (const auto* warp = node.as<op::Warp>()) return expand(*warp, in[0], in[1]).reshape(shape);
  if (const auto* interpolate = node.as<op::Interpolate>())
    return expand(*interpolate, in[0], in[1], in[2]).reshape(shape);
  if (node.is<op::DynamicQuantize>()) return editor.replace_all(node, quantize_dynamically(in[0]));
  return editor.replace_all(node, unroll(*node.as<op::LinearAttention>(), in));
}

}  // namespace ulna::passes
