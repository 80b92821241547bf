#include <algorithm>
#include <cmath>

#include "base/fail.hpp"
#include "formats/common/indices.hpp"
#include "formats/onnx/rules.hpp"
#include "graph/axes.hpp"

namespace ulna::onnx {
namespace {

Lower gather(NodeReader& reader) {
  return [axis = reader.integer("axis", 0)](const OnnxNode& node) {
    const Term x = node.stored(0);
    const Term indices = node.input(1);
    if (x.is_constant() || !indices.is_known() || indices.rank() > 0) {
      return x.gather(axis, indices);
    }
    // This is how exporters write `x[i]`, which is just a view.
    const Extent index = node.known_extent(1);
    return x.at(axis, index < 0 ? index + x.extent(axis) : index);
  };
}

Lower gather_elements(NodeReader& reader) {
  return [axis = reader.integer("axis", 0)](const OnnxNode& node) {
    const Term x = node.stored(0);
    return x.apply(op::GatherElements{x.axis(axis)}, {node.input(1)});
  };
}

Lower gather_nd(NodeReader& reader) {
  const int64_t batch_axes = reader.integer("batch_dims", 0);
  check_model(batch_axes >= 0 && batch_axes < Shape::max_rank, "batch_dims can't be {}",
              batch_axes);
  return [op = op::GatherSlices{static_cast<int>(batch_axes)}](const OnnxNode& node) {
    return node.stored(0).apply(op, {node.input(1)});
  };
}

/// `scatter(kind, data, indices, updates)` adds the core's operator.
template <class Scatter>
Lower with_reduction(NodeReader& reader, Scatter scatter) {
  using enum ScatterKind;
  if (reader.string("reduction", "none") == "mean") {
    return [=](const OnnxNode& node) {
      const Term x = node.input(0);
      const Term updates = node.input(2);
      const DataType wide = is_float(x.type())             ? DataType::float64
                            : x.type() == DataType::uint64 ? x.type()
                                                           : DataType::int64;
      const Term sums = scatter(add, x.cast(wide), node.input(1), updates.cast(wide));
      const Term counts =
          scatter(add, sums.filled(x.shape(), 1), node.input(1), sums.filled(updates.shape(), 1));
      return sums.apply(is_float(wide) ? BinaryKind::divide : BinaryKind::floor_divide, counts)
          .cast(x.type());
    };
  }
  const auto kind = reader.choice<ScatterKind>(
      "reduction",
      {{"none", replace}, {"add", add}, {"mul", multiply}, {"min", minimum}, {"max", maximum}});
  return [=](const OnnxNode& node) {
    return scatter(kind, node.input(0), node.input(1), node.input(2));
  };
}

Lower scatter_elements(NodeReader& reader) {
  const int64_t axis = reader.integer("axis", 0);
  return with_reduction(reader, [axis](ScatterKind kind, Term x, Term indices, Term updates) {
    return x.apply(op::ScatterElements{kind, x.axis(axis)}, {indices, updates});
  });
}

Lower scatter_nd(NodeReader& reader) {
  return with_reduction(reader, [](ScatterKind kind, Term x, Term indices, Term updates) {
    return x.apply(op::ScatterSlices{kind}, {indices, updates});
  });
}

Lower tensor_scatter(NodeReader& reader) {
  const int64_t stated = reader.integer("axis", -2);
  const bool circular = reader.choice<bool>("mode", {{"linear", false}, {"circular", true}});
  return [=](const OnnxNode& node) {
    const Term cache = node.input(0);
    const Term update = node.input(1);
    const int axis = cache.axis(stated);
    check_model(axis > 0 && update.rank() == cache.rank(), "{} can't update axis {} of {}",
                update.shape(), axis, cache.shape());
    Extents expected = cache.shape();
    expected[axis] = update.extent(axis);
    check_model(update.shape() == expected, "{} can't update {}", update.shape(), cache.shape());
    // The axes before `axis` count as one, and those after it move as whole slices.
    const Extents rows{cache.extent(0), cache.shape().elements(1, axis), expected[axis], 1};
    Term places = node.iota(rows[2]).along(2, 4);
    if (node.has_input(2)) places = places + node.input(2).along(0, 4);
    if (circular) places = places.apply(BinaryKind::modulo, node.integer(cache.extent(axis)));
    const Extent outer = rows[0] * rows[1];
    const Extent inner = cache.shape().elements(axis + 1, cache.rank());
    const Term lines = node.iota(outer).reshape({rows[0], rows[1], 1, 1});
    const Term tuples = concat({lines.broadcast(rows), places.broadcast(rows)}, -1);
    return cache.reshape({outer, cache.extent(axis), inner})
        .apply(op::ScatterSlices{}, {tuples, update.reshape({rows[0], rows[1], rows[2], inner})})
        .reshape(cache.shape());
  };
}

Lower one_hot(NodeReader& reader) {
  const int64_t axis = reader.integer("axis", -1);
  return [axis, wraps = reader.version() >= 11](const OnnxNode& node) {
    const int64_t depth = node.known_integer(1);
    Term indices = node.input(0).cast(DataType::int64);
    if (wraps) indices = (indices < 0).select(indices + node.integer(depth), indices);
    // Narrow indices compare faster.
    if (depth < INT32_MAX)
      indices = indices.clamp({-1, static_cast<double>(std::max<int64_t>(depth, 0))})
                    .cast(DataType::int32);
    const Term values = node.input(2).reshape({2});
    return lower::one_hot(indices, depth, axis, values.at(0, 1), values.at(0, 0));
  };
}

Term list_nonzero(const OnnxNode& node, Term x) {
  const auto [places, count] = lower::find_nonzero(x);
  node.set_trimmed_output(0, places, 0, count);
  return {};
}

Lower non_zero(NodeReader& reader) {
  const int places =
      reader.prepare(1, [](const OnnxNode& node) { return list_nonzero(node, node.input(0)); });
  return [places](const OnnxNode& node) {
    return lower::coordinates_of(node.input(places), node.weights(0).shape(), 0);
  };
}

Lower compress(NodeReader& reader) {
  const std::optional<int64_t> axis = reader.optional_integer("axis");
  const int places = reader.prepare(2, [axis](const OnnxNode& node) {
    const Extent extent = axis ? node.weights(0).extent(*axis) : node.weights(0).elements();
    const Term condition = node.input(1).flatten();
    return list_nonzero(node, condition.slice(0, 0, std::min(condition.elements(), extent)));
  });
  return [=](const OnnxNode& node) {
    const Term x = axis ? node.input(0) : node.input(0).flatten();
    return x.gather(axis.value_or(0), node.input(places));
  };
}

/// From centres and sizes.
Term to_corners(Term boxes) {
  const Term centre = boxes.slice(-1, 0, 2);
  const Term half = boxes.slice(-1, 2, 2) * 0.5;
  return concat({centre - half, centre + half}, -1);
}

Lower non_max_suppression(NodeReader& reader) {
  return [centred = reader.flag("center_point_box")](const OnnxNode& node) {
    const Term boxes = centred ? to_corners(node.input(0)) : node.input(0);
    const auto given = [&](int index) {
      return node.has_input(index) && node.input(index).elements() > 0;
    };
    const Extent limit = given(2) ? node.known_extent(2) : Extent(0);
    const op::SuppressOverlaps op{limit >= boxes.extent(1) ? op::SuppressOverlaps::unlimited
                                                           : std::max<int64_t>(limit, 0)};
    const Term overlap = given(3) ? node.input(3) : boxes.scalar(0);
    const Term score = given(4) ? node.input(4) : boxes.scalar(-HUGE_VAL);
    const std::vector<Term> found =
        boxes.apply_all(op, {node.input(1), overlap.flatten(), score.flatten()});
    node.set_trimmed_output(0, found[0], 0, found[1]);
    return Term();
  };
}

Lower unique(NodeReader& reader) {
  return [stated = reader.optional_integer("axis"),
          sorted = reader.flag("sorted", true)](const OnnxNode& node) {
    const Term x = stated ? node.input(0) : node.input(0).flatten();
    const int axis = x.axis(stated.value_or(0));
    const Term rows = x.move_axis(axis, 0);
    const Term matrix = rows.reshape({rows.extent(0), rows.shape().elements(1, rows.rank())});
    const std::vector<Term> found = matrix.apply_all(op::Unique{sorted});
    node.set_trimmed_output(0, x.gather(axis, found[0]), axis, found[3]);
    node.set_trimmed_output(1, found[0], 0, found[3]);
    node.set_output(2, found[1]);
    node.set_trimmed_output(3, found[2], 0, found[3]);
    return Term();
  };
}

using enum Quantized;

}  // namespace

std::vector<Rule> indexing_rules() {
  return {
      {"Compress", 9, takes(2), compress},
      {"Gather", 1, takes(2), gather, commutes},
      {"GatherElements", 11, takes(2), gather_elements, commutes},
      {"GatherND", 11, takes(2), gather_nd, commutes},
      {"NonMaxSuppression", 10, takes(2, 5), non_max_suppression},
      {"NonZero", 9, takes(1), non_zero},
      {"OneHot", 9, takes(3), one_hot},
      {"Scatter", 9, takes(3), scatter_elements},
      {"ScatterElements", 11, takes(3), scatter_elements},
      {"ScatterND", 11, takes(3), scatter_nd},
      {"TensorScatter", 24, takes(2, 3), tensor_scatter},
      {"Unique", 11, takes(1).gives(4), unique},
  };
}

}  // namespace ulna::onnx
