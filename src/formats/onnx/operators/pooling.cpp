
#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "formats/common/reductions.hpp"
#include "formats/onnx/operators/windows.hpp"
#include "formats/onnx/rules.hpp"

namespace ulna::onnx {
namespace {

class Pooling {
 public:
  explicit Pooling(NodeReader& reader, bool is_contrib = false)
      : attributes_(WindowAttributes::read(reader)),
        ceil_mode_(reader.flag("ceil_mode")),
        is_contrib_(is_contrib) {
    check_model(attributes_.size.rank() > 0, "it has no kernel_shape");
    // With any automatic padding, both modes give the same shape.
    const std::string_view mode = reader.string("auto_pad", "NOTSET");
    if (mode != "NOTSET" && !mode.empty() && !(is_contrib && mode == "VALID")) ceil_mode_ = false;
  }

  /// With `counts_padding`, an average divides by the stated padding too, but never by what
  /// `ceil_mode` adds to it.
  Op over(Term x, PoolKind kind, bool counts_padding = false) const {
    MovingWindow window = attributes_.over(x.shape(), attributes_.size);
    const MovingWindow stated = to_core(window);
    if (ceil_mode_) round_up(window, spatial_extents(x.shape()));
    const Op pool = with_window(op::Pool{kind}, to_core(window));
    return counts_padding ? counting(pool, is_contrib_ ? to_core(window) : stated) : pool;
  }

  /// An average that divides by the padding of `counted` too.
  static Op counting(const Op& pool, const MovingWindow& counted) {
    return pool.with_extents("counted_before", counted.pad_before)
        .with_extents("counted_after", counted.pad_after);
  }

 private:
  /// Pads for one more window where some input is left over, if that window starts on the input.
  static void round_up(MovingWindow& window, const Extents& extents) {
    for (int axis = 0; axis < window.rank(); ++axis) {
      const Extent input_end = window.pad_before[axis] + extents[axis];
      const Extent room = input_end + window.pad_after[axis] - window.reach(axis);
      const Extent last_start = -floor_div(-room, window.stride[axis]) * window.stride[axis];
      const int64_t excess = last_start >= input_end ? window.stride[axis] : 0;
      window.pad_after[axis] =
          std::max<Extent>(window.pad_after[axis] + last_start - excess - room, 0);
    }
  }

  WindowAttributes attributes_;
  bool ceil_mode_;
  /// As for `read_contrib_average_pool`.
  bool is_contrib_;
};

Term pool(Term x, const Op& op, const std::optional<Encoding>& target = {}) {
  return from_core(to_core(x).apply(op, {}, target), x.rank());
}

/// From positions within one channel to positions in the whole of `input`.
Term flat_positions(const OnnxNode& node, Term positions, const Extents& input, bool column_major) {
  const Extents extents = spatial_extents(input);
  if (column_major) {
    Term transposed;
    for (int axis = 0; axis < extents.rank(); ++axis) {
      const Term index = (positions / node.integer(extents.elements(axis + 1, extents.rank())))
                             .apply(BinaryKind::remainder, node.integer(extents[axis]));
      transposed = transposed + index * node.integer(extents.elements(0, axis));
    }
    positions = transposed;
  }
  Extents planes = Extents::filled(input.rank(), 1);
  planes[0] = input[0];
  planes[1] = input[1];
  return positions +
         (node.iota(planes.elements()) * node.integer(extents.elements())).reshape(planes);
}

Lower max_pool(NodeReader& reader) {
  const bool column_major = reader.flag("storage_order");
  return [pooling = Pooling(reader), column_major](const OnnxNode& node) {
    const Term x = node.stored(0);
    if (node.has_output(1)) {
      const Term positions = pool(x, pooling.over(x, PoolKind::arg_maximum));
      node.set_output(1, flat_positions(node, positions, x.shape(), column_major));
    }
    return pool(x, pooling.over(x, PoolKind::maximum));
  };
}

template <bool is_contrib>
Lower average_pool(NodeReader& reader) {
  const bool counts_padding = reader.flag("count_include_pad");
  return [pooling = Pooling(reader, is_contrib), counts_padding](const OnnxNode& node) {
    const std::optional<Encoding> target = node.target_for(node.weights(0));
    const Term x = target ? node.weights(0) : node.input(0);
    return pool(x, pooling.over(x, PoolKind::average, counts_padding), target);
  };
}

Lower lp_pool(NodeReader& reader) {
  const auto power = static_cast<double>(reader.positive("p", 2));
  return [pooling = Pooling(reader), power](const OnnxNode& node) {
    const Term x = node.input(0);
    const Op mean = pooling.over(x, PoolKind::average);
    const MovingWindow window = MovingWindow::of(mean);
    const Term powers = x.widen().apply(UnaryKind::abs).apply(BinaryKind::power, power);
    const Term sums = pool(powers, Pooling::counting(mean, window)) * window.size.elements();
    return sums.apply(BinaryKind::power, 1 / power).cast(x.type());
  };
}

Axes spatial_axes(Term x) {
  return Axes::range(2, 2 + spatial_extents(x.shape()).rank());
}

Term global_max_pool(const OnnxNode& node) {
  const Term x = node.stored(0);
  return x.reduce(ReduceKind::maximum, spatial_axes(x));
}

Term global_average_pool(const OnnxNode& node) {
  const std::optional<Encoding> target = node.target_for(node.weights(0));
  const Term x = target ? node.weights(0) : node.input(0);
  return x.apply(op::Reduce{ReduceKind::mean, spatial_axes(x)}, {}, target);
}

Lower global_lp_pool(NodeReader& reader) {
  return [order = reader.positive("p", 2)](const OnnxNode& node) {
    const Term x = node.input(0);
    return lower::norm(x.widen(), spatial_axes(x), order).cast(x.type());
  };
}

Lower max_unpool(NodeReader& reader) {
  return [attributes = WindowAttributes::read(reader)](const OnnxNode& node) {
    const Term x = node.input(0);
    const MovingWindow window = attributes.over(x.shape(), attributes.size);
    Extents shape = x.shape();
    for (int axis = 0; axis < window.rank(); ++axis) {
      const Extent margin = window.reach(axis) - window.pad_before[axis] - window.pad_after[axis];
      shape[axis + 2] = (shape[axis + 2] - 1) * window.stride[axis] + margin;
    }
    if (node.has_input(2)) shape = node.known_shape(2);
    lower::require_rank(shape, x.rank(), "output_shape");
    return x.filled({shape.elements()}, 0)
        .apply(op::ScatterElements{}, {node.input(1).flatten(), x.flatten()})
        .reshape(shape);
  };
}

}  // namespace

Lower read_contrib_average_pool(NodeReader& reader) {
  return average_pool<true>(reader);
}

std::vector<Rule> pooling_rules() {
  return {
      Rule{"AveragePool", 1, takes(1), average_pool<false>}.except("Up to 3 spatial axes"),
      {"GlobalAveragePool", 1, takes(1), plain<global_average_pool>},
      {"GlobalLpPool", 2, takes(1), global_lp_pool},
      {"GlobalMaxPool", 1, takes(1), plain<global_max_pool>, Quantized::commutes},
      Rule{"LpPool", 2, takes(1), lp_pool}.except("Up to 3 spatial axes"),
      Rule{"MaxPool", 1, takes(1).gives(2), max_pool, Quantized::commutes}.except(
          "Up to 3 spatial axes"),
      Rule{"MaxUnpool", 9, takes(2, 3), max_unpool}.except("Up to 3 spatial axes"),
  };
}

}  // namespace ulna::onnx
