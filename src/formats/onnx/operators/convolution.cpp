#include <algorithm>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "formats/common/volumes.hpp"
#include "formats/onnx/operators/products.hpp"
#include "formats/onnx/operators/windows.hpp"
#include "formats/onnx/rules.hpp"

namespace ulna::onnx {
namespace {

struct Convolution {
  explicit Convolution(NodeReader& reader)
      : attributes(WindowAttributes::read(reader)), groups(reader.positive("group", 1)) {}

  Op over(Term x, Term weights) const {
    const MovingWindow window = attributes.over(x.shape(), spatial_extents(weights.shape()));
    return with_window(op::Conv{.groups = groups}, to_core(window));
  }

  WindowAttributes attributes;
  int64_t groups;
};

/// Takes and gives channels-first tensors, and adds the node's bias.
Term convolve(const OnnxNode& node, const Op& op, Term x, Term weights) {
  const Term bias = node.has_input(2) ? node.weights(2) : Term();
  // Only the scales of filters can follow the weights into planes, or into an integer product.
  if (weights.quantization().axis() > 0) weights = real(weights);
  const auto apply = [&](const Op& conv, Term input, Term filter) {
    return apply_product(conv, {input, filter, bias}, node.target());
  };
  return from_core(lower::convolve_by_planes(op, to_core(x), to_core(weights), apply), x.rank());
}

Lower conv(NodeReader& reader) {
  return [convolution = Convolution(reader)](const OnnxNode& node) {
    const Term x = node.stored(0);
    const Term weights = node.weights(1);
    return convolve(node, convolution.over(x, weights), x, weights);
  };
}

/// Pads the channels-last `x` with `fill`, in place of the convolution's own padding.
Term pad_explicitly(Term x, Op& conv, Term fill) {
  MovingWindow window = MovingWindow::of(conv);
  for (Extents* amounts : {&window.pad_before, &window.pad_after}) {
    amounts->insert(0, 0);
    amounts->push_back(0);
  }
  x = x.pad(window.pad_before, window.pad_after, fill);
  window.pad_before = window.pad_after = Shape::filled(window.rank(), 0);
  conv = with_window(conv, window);
  return x;
}

/// `x` is channels-last, and the weights are as the file has them.
Term convolve_integers(Op op, const Offset& x, const Offset& weights) {
  const Offset filters = weights.absorbed(0);
  if (filters.zero_point) {
    // X (W - w) = X W - (X 1) w, where one filter of ones serves all those that share their input.
    Extents shape = weights.values.shape();
    if (op.extent("groups") == 1) shape[0] = 1;
    const Term totals = convolve_integers(op, x, {weights.values.filled(shape, 1)});
    return convolve_integers(op, x, {weights.values}) -
           totals * filters.zero_point.flatten().cast(DataType::int32);
  }

  auto [image, zero_point] = x.absorbed(0);
  Term bias;
  if (zero_point) {
    image = pad_explicitly(image, op, zero_point);
    bias = zero_point_bias(zero_point, filters.values, /*filters_last=*/false);
  }
  const auto apply = [&](const Op& conv, Term input, Term filter) {
    return input.apply(conv, {filter, bias}, Encoding{DataType::int32});
  };
  return lower::convolve_by_planes(op, image, to_core(filters.values), apply);
}

Lower conv_integer(NodeReader& reader) {
  return [convolution = Convolution(reader)](const OnnxNode& node) {
    const Term x = node.input(0);
    const Term weights = node.input(1);
    const Op op = convolution.over(x, weights);
    const Term zero_point = node.has_input(2) ? node.input(2).reshape({}) : Term();
    const Term y = convolve_integers(op, {to_core(x), zero_point}, {weights, node.optional(3)});
    return from_core(y, x.rank());
  };
}

class ConvTranspose {
 public:
  explicit ConvTranspose(NodeReader& reader)
      : convolution_(reader), output_padding_(read_measures(reader, "output_padding", 0)) {
    const std::vector<int64_t> shape = reader.integers("output_shape");
    output_shape_ = Shape(shape);
    check_model(std::ranges::all_of(shape, [](int64_t extent) { return extent >= 0; }),
                "its output_shape {} has a negative extent", output_shape_);
  }

  Term operator()(const OnnxNode& node) const {
    const Term x = node.stored(0);
    const Term weights = node.weights(1);
    const Op op = with_window(op::TransposedConv{.groups = convolution_.groups},
                              to_core(window(x.shape(), spatial_extents(weights.shape()))));
    return convolve(node, op, x, outputs_first(weights));
  }

 private:
  MovingWindow window(const Extents& input, const Shape& kernel) const {
    const int rank = kernel.rank();
    lower::require_rank(input, rank + 2, "the input");
    const std::optional<lower::OddPadding> same = convolution_.attributes.same;
    const Shape extra = per_axis(output_padding_, rank, 0);
    // Some exporters include the batch and the channels.
    const bool whole = output_shape_.rank() == rank + 2;
    const Shape wanted =
        per_axis(whole ? Shape(spatial_extents(output_shape_)) : output_shape_, rank, -1);

    MovingWindow window = convolution_.attributes.stated(kernel);
    for (int axis = 0; axis < rank; ++axis) {
      if (same || wanted[axis] >= 0) {
        const Extent stretched = input[axis + 2] * window.stride[axis];
        const Extent full = stretched - window.stride[axis] + window.reach(axis);
        const Extent total =
            full + extra[axis] - (wanted[axis] >= 0 ? Extent(wanted[axis]) : stretched);
        // A result that is larger than the computed one grows at its end.
        const Extent half = same == lower::OddPadding::after ? total / 2 : total - total / 2;
        window.pad_before[axis] = std::max<Extent>(half, 0);
        window.pad_after[axis] = total - window.pad_before[axis];
      }
      window.pad_after[axis] -= extra[axis];
    }
    return window;
  }

  /// From [C, O / groups, ...] to [O, C / groups, ...].
  Term outputs_first(Term weights) const {
    const int64_t groups = convolution_.groups;
    if (groups == 1) return weights.move_axis(0, 1);
    Shape shape = weights.shape();
    check_model(shape[0] % groups == 0, "{} channels can't be split into {} groups", shape[0],
                groups);
    if (weights.quantization().per_channel()) weights = real(weights);
    const Shape grouped{groups, shape[0] / groups, shape[1], shape.elements(2, shape.rank())};
    shape[0] = groups * grouped[2];
    shape[1] = grouped[1];
    return weights.reshape(grouped).move_axis(1, 2).reshape(shape);
  }

  Convolution convolution_;
  Shape output_padding_;
  Shape output_shape_;
};

Lower causal_conv_with_state(NodeReader& reader) {
  const bool gated =
      reader.choice<bool>("activation", {{"none", false}, {"silu", true}, {"swish", true}});
  const int64_t dilation = reader.positive("dilation", 1);
  return [=](const OnnxNode& node) {
    const Term x = node.input(0);
    const Term weights = node.input(1);
    lower::require_rank(x.shape(), 3, "the input");
    lower::require_rank(weights.shape(), 3, "the weight");
    const int64_t taps = weights.extent(2);
    const int64_t kept = checked_mul(taps - 1, dilation);
    const Term history = node.has_input(3) ? concat({node.input(3), x}, 2) : x.pad(2, kept, 0);
    check_model(history.extent(2) == x.extent(2) + kept, "its state should hold {} steps", kept);
    node.set_output(1, history.slice(2, x.extent(2), kept));

    if (x.extent(2) == 0) return x;

    op::Conv op{Window::dense({1, taps}), x.extent(1)};
    op.window.dilation[1] = dilation;
    const Term bias = node.has_input(2) ? node.input(2).widen() : Term();
    const Term y = to_core(history.widen()).apply(op, {to_core(weights.widen()), bias});
    return from_core(gated ? y.apply(UnaryKind::swish) : y, 3).cast(x.type());
  };
}

/// Adds each element of each block to its place in the padded image.
Lower col2im(NodeReader& reader) {
  return [attributes = WindowAttributes::read(reader)](const OnnxNode& node) {
    const Term columns = node.input(0);
    const Extents image = node.known_shape(1);
    MovingWindow window = attributes.stated(node.known_shape(2));
    const int64_t taps = window.size.elements();
    lower::require_rank(columns.shape(), 3, "the input");
    check_model(image.rank() == window.rank() && taps > 0 && taps <= columns.extent(1) &&
                    columns.extent(1) % taps == 0,
                "{} doesn't hold blocks of {} from an image of {}", columns.shape(), window.size,
                image);
    check_supported(image.rank() <= 3, "{} spatial axes are not implemented", image.rank());

    Extents blocks{columns.extent(0) * (columns.extent(1) / taps), taps};
    for (int axis = 0; axis < image.rank(); ++axis) {
      const Extent room =
          image[axis] + window.pad_before[axis] + window.pad_after[axis] - window.reach(axis);
      check_model(room >= 0, "blocks of {} don't fit an image of {}", window.size, image);
      blocks.push_back(room / window.stride[axis] + 1);
      // No block covers what is left over.
      window.pad_after[axis] -= room % window.stride[axis];
    }
    Extents shape = image;
    shape.insert(0, columns.extent(1) / taps);
    shape.insert(0, columns.extent(0));
    return columns.reshape(blocks).apply(with_window(op::OverlapAdd{}, window)).reshape(shape);
  };
}

}  // namespace

std::vector<Rule> convolution_rules() {
  return {
      {"CausalConvWithState", 27, takes(2, 4).gives(2), causal_conv_with_state},
      Rule{"Col2Im", 18, takes(3), col2im}.except("Up to 3 spatial axes"),
      Rule{"Conv", 1, takes(2, 3), conv}.except("Up to 3 spatial axes"),
      Rule{"ConvInteger", 10, takes(2, 4), conv_integer}.except("Up to 3 spatial axes"),
      Rule{"ConvTranspose", 1, takes(2, 3), construct<ConvTranspose>}.except(
          "Up to 3 spatial axes"),
  };
}

}  // namespace ulna::onnx
