#include <algorithm>
#include <array>
#include <cmath>

#include "base/fail.hpp"
#include "formats/common/axes.hpp"
#include "formats/common/indices.hpp"
#include "formats/onnx/operators.hpp"

namespace ulna::onnx {
namespace {

Lower gather(NodeReader& node) {
  return [axis = node.integer("axis", 0)](const OnnxNode& c) {
    const Term x = c.stored(0);
    const Term indices = c.input(1);
    if (x.is_constant() || !indices.is_constant() || indices.rank() > 0) {
      return x.gather(axis, indices);
    }
    // This is how exporters write `x[i]`, which is just a view.
    const int64_t index = c.known_integer(1);
    return x.at(axis, index < 0 ? index + x.extent(axis) : index);
  };
}

Lower gather_elements(NodeReader& node) {
  return [axis = node.integer("axis", 0)](const OnnxNode& c) {
    const Term x = c.stored(0);
    return x.apply(op::GatherElements{x.axis(axis)}, {c.input(1)});
  };
}

Lower gather_nd(NodeReader& node) {
  const int64_t batch_axes = node.integer("batch_dims", 0);
  check_model(batch_axes >= 0 && batch_axes < Shape::max_rank, "batch_dims can't be {}",
              batch_axes);
  return [op = op::GatherSlices{static_cast<int>(batch_axes)}](const OnnxNode& c) {
    return c.stored(0).apply(op, {c.input(1)});
  };
}

ScatterKind read_scatter_kind(NodeReader& node) {
  using enum ScatterKind;
  return node.choice<ScatterKind>(
      "reduction",
      {{"none", replace}, {"add", add}, {"mul", multiply}, {"min", minimum}, {"max", maximum}});
}

Lower scatter_elements(NodeReader& node) {
  return [axis = node.integer("axis", 0), kind = read_scatter_kind(node)](const OnnxNode& c) {
    const Term x = c.input(0);
    return x.apply(op::ScatterElements{kind, x.axis(axis)}, {c.input(1), c.input(2)});
  };
}

Lower scatter_nd(NodeReader& node) {
  return [op = op::ScatterSlices{read_scatter_kind(node)}](const OnnxNode& c) {
    return c.input(0).apply(op, {c.input(1), c.input(2)});
  };
}

Lower tensor_scatter(NodeReader& node) {
  const int64_t stated = node.integer("axis", -2);
  const bool circular = node.choice<bool>("mode", {{"linear", false}, {"circular", true}});
  return [=](const OnnxNode& c) {
    const Term cache = c.input(0);
    const Term update = c.input(1);
    const int axis = cache.axis(stated);
    Term places = c.iota(update.extent(axis)).along(axis, cache.rank());
    if (c.has_input(2)) places = places + c.input(2).along(0, cache.rank());
    if (circular) places = places.apply(BinaryKind::modulo, c.integer(cache.extent(axis)));
    return cache.apply(op::ScatterElements{.axis = axis},
                       {places.broadcast(update.shape()), update});
  };
}

Lower one_hot(NodeReader& node) {
  const int64_t axis = node.integer("axis", -1);
  return [axis, wraps = node.version() >= 11](const OnnxNode& c) {
    const int64_t depth = c.known_integer(1);
    Term indices = c.input(0).cast(DataType::int64);
    if (wraps) indices = (indices < 0).select(indices + c.integer(depth), indices);
    const Term values = c.input(2).reshape({2});
    return c.term(
        lower::one_hot(c.builder(), indices, depth, axis, values.at(0, 1), values.at(0, 0)));
  };
}

Term non_zero(const OnnxNode& c) {
  const auto [rows, count] = lower::nonzero_coordinates(c.builder(), c.input(0));
  c.set_trimmed_output(0, c.term(rows).transpose({1, 0}), 1, c.term(count));
  return {};
}

Lower compress(NodeReader& node) {
  return [stated = node.optional_integer("axis")](const OnnxNode& c) {
    const Term x = stated ? c.input(0) : c.input(0).flatten();
    const int axis = x.axis(stated.value_or(0));
    const Term condition = c.input(1).flatten();
    const Term kept = condition.slice(0, 0, std::min(condition.elements(), x.extent(axis)));
    const ValueIds found = c.builder().add_all(op::FindTrue{}, {kept});
    c.set_trimmed_output(0, x.gather(axis, c.term(found[0])), axis, c.term(found[1]));
    return Term();
  };
}

/// From centres and sizes.
Term to_corners(Term boxes) {
  const Term centre = boxes.slice(-1, 0, 2);
  const Term half = boxes.slice(-1, 2, 2) * 0.5;
  return concat({centre - half, centre + half}, -1);
}

Lower non_max_suppression(NodeReader& node) {
  return [centred = node.flag("center_point_box")](const OnnxNode& c) {
    const Term boxes = centred ? to_corners(c.input(0)) : c.input(0);
    const auto given = [&](int index) {
      return c.has_input(index) && c.input(index).elements() > 0;
    };
    const int64_t limit = given(2) ? c.known_integer(2) : 0;
    const op::SuppressOverlaps op{std::clamp<int64_t>(limit, 0, boxes.extent(1))};
    const Term overlap = given(3) ? c.input(3) : boxes.scalar(0);
    const Term score = given(4) ? c.input(4) : boxes.scalar(-HUGE_VAL);
    const ValueIds found =
        c.builder().add_all(op, {boxes, c.input(1), overlap.flatten(), score.flatten()});
    c.set_trimmed_output(0, c.term(found[0]), 0, c.term(found[1]));
    return Term();
  };
}

using enum Quantized;

}  // namespace

std::span<const Operator> indexing_operators() {
  static constexpr auto operators = std::to_array<Operator>({
      {"Compress", 9, takes(2), compress},
      {"Gather", 1, takes(2), gather, commutes},
      {"GatherElements", 11, takes(2), gather_elements, commutes},
      {"GatherND", 11, takes(2), gather_nd, commutes},
      {"NonMaxSuppression", 10, takes(2, 5), non_max_suppression},
      {"NonZero", 9, takes(1), plain<non_zero>},
      {"OneHot", 9, takes(3), one_hot},
      {"Scatter", 9, takes(3), scatter_elements},
      {"ScatterElements", 11, takes(3), scatter_elements},
      {"ScatterND", 11, takes(3), scatter_nd},
      {"TensorScatter", 24, takes(2, 3), tensor_scatter},
  });
  return operators;
}

}  // namespace ulna::onnx
