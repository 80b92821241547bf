#include <array>
#include <cmath>

#include "base/data_type.hpp"
#include "tests/backends/table/cases.hpp"

namespace ulna::test {
namespace {

/// The weights and bias of a product, and an output scale that keeps most results in range.
struct Operands {
  ValueIds inputs;
  Encoding output;

  Operands(Draw& draw, ValueId x, const Shape& weights, int filter_axis) : inputs{x} {
    const Encoding input = draw.encoding(x);
    const int64_t filters = weights[filter_axis];
    inputs.push_back(draw.weights(weights, weight_encoding(draw, input, filters, filter_axis)));
    const DataType wide = input.type == DataType::int16 ? DataType::int64 : DataType::int32;
    if (draw.chance(0.8)) {
      inputs.push_back(draw.weights({filters}, {input.quantization ? wide : DataType::float32}));
    }
    if (!input.quantization) return;
    const float spread =
        std::sqrt(static_cast<float>(weights.elements()) / static_cast<float>(filters));
    // Now and then a multiplier above 1, whose products must saturate rather than wrap.
    const float scale = input.quantization.scale() * (draw.chance(0.1) ? 1e-5F : spread);
    output = draw.chance(0.1) ? Encoding{wide} : draw.quantized(input.type, scale);
  }

  static Encoding weight_encoding(Draw& draw, const Encoding& input, int64_t filters, int axis) {
    if (!input.quantization) return {};
    if (input.type != DataType::int16 && draw.chance(0.3))
      return draw.quantized(draw.byte_type(), 0.01F);
    std::vector<float> scales(filters);
    for (float& scale : scales) scale = draw.real(0.005F, 0.015F);
    return {DataType::int8, {scales, std::vector<int32_t>(filters), axis}};
  }

  template <class Kind>
  ValueId add(Draw& draw, Kind op) const {
    op.bounds = draw.bounds(output);
    if (output.quantization)
      op.rounding = draw.chance(0.1) ? Rounding::double_precision : draw.rounding();
    return draw.add(op, inputs, output);
  }
};

template <class Kind = op::Conv>
ValueId convolve(Draw& draw, ValueId x, const Window& window, int64_t filters, int64_t groups = 1) {
  const Shape weights{filters, window.size[0], window.size[1], draw.shape(x).back() / groups};
  return Operands(draw, x, weights, 0).add(draw, Kind{window, groups});
}

ValueId any_image(Draw& draw, int64_t channels) {
  return draw.tensor(draw.image(channels), draw.any_encoding());
}

ValueId conv(Draw& draw) {
  const ValueId x = any_image(draw, draw.chance() ? draw.between(1, 9) : draw.between(10, 36));
  return convolve(draw, x, draw.window(draw.shape(x), 7), draw.channels());
}

ValueId pointwise(Draw& draw) {
  return convolve(draw, any_image(draw, draw.channels()), Window::dense({1, 1}), draw.channels());
}

Window same_3x3() {
  Window window = Window::dense({3, 3});
  window.pad_before = window.pad_after = {1, 1};
  return window;
}

ValueId wide_3x3(Draw& draw) {
  const Shape shape{draw.between(1, 2), draw.between(5, 21), draw.between(5, 21),
                    draw.between(16, 50)};
  return convolve(draw, draw.floats(shape), draw.chance() ? same_3x3() : Window::dense({3, 3}),
                  draw.between(16, 70));
}

ValueId wide_3x3_bytes(Draw& draw) {
  const Shape shape{draw.between(1, 2), draw.between(9, 21), draw.between(9, 21),
                    draw.between(16, 50)};
  const ValueId x = draw.tensor(shape, draw.quantized(draw.byte_type(), 0.05F));
  return convolve(draw, x, draw.chance() ? same_3x3() : Window::dense({3, 3}),
                  draw.between(16, 70));
}

ValueId few_filters(Draw& draw) {
  const Shape shape{draw.between(1, 2), draw.between(1, 6), draw.between(40, 400),
                    draw.between(1, 9)};
  const ValueId y = convolve(draw, draw.tensor(shape, draw.any_encoding()), draw.window(shape, 7),
                             draw.between(1, 8));
  if (draw.type(y) != DataType::float32) return y;
  return draw.binary(BinaryKind::prelu, y, draw.weights({draw.shape(y).back()}));
}

ValueId long_line(Draw& draw) {
  Shape shape{1, 1, draw.between(500, 1500), draw.between(1, 24)};
  if (draw.chance()) std::swap(shape[1], shape[2]);
  const ValueId x = draw.tensor(shape, draw.any_encoding());
  if (draw.chance()) return convolve(draw, x, draw.window(shape, 5), shape[3], shape[3]);
  return convolve(draw, x, draw.window(shape, 5), draw.between(1, 20));
}

ValueId depthwise(Draw& draw) {
  const int64_t channels = draw.channels();
  const ValueId x = any_image(draw, channels);
  return convolve(draw, x, draw.window(draw.shape(x), 7), channels, channels);
}

ValueId grouped(Draw& draw) {
  const int64_t groups = draw.one_of({2, 3, 4, 6, 8});
  const ValueId x = any_image(draw, groups * draw.between(1, 6));
  return convolve(draw, x, draw.window(draw.shape(x), 3), groups * draw.one_of({1, 2, 4, 7, 19}),
                  groups);
}

ValueId groups_of_four(Draw& draw) {
  const int64_t groups = draw.between(2, 11);
  const ValueId x = any_image(draw, 4 * groups);
  const Window window = draw.chance() ? same_3x3() : draw.window(draw.shape(x), 4);
  const ValueId y = convolve(draw, x, window, 4 * groups, groups);
  if (draw.type(y) != DataType::float32) return y;
  return draw.binary(BinaryKind::add, y, draw.unary(UnaryKind::negate, draw.floats(draw.shape(y))));
}

ValueId depthwise_3x3_bytes(Draw& draw) {
  const int64_t channels = draw.between(16, 70);
  const ValueId x = draw.tensor(draw.image(channels), draw.quantized(draw.byte_type(), 0.05F));
  Window window = same_3x3();
  for (int axis = 0; axis < 2; ++axis) {
    window.stride[axis] = draw.between(1, 2);
    window.pad_before[axis] = draw.between(0, 1);
    window.pad_after[axis] = draw.between(2 - window.pad_before[axis], 3);
  }
  Operands operands(draw, x, {channels, 3, 3, 1}, 0);
  return draw.add(op::Conv{window, channels, draw.bounds(operands.output)}, operands.inputs,
                  operands.output);
}

ValueId wide_integers(Draw& draw) {
  const ValueId x =
      draw.tensor(draw.image(draw.between(1, 20)), draw.quantized(DataType::int16, 0.01F));
  const int64_t groups = draw.chance() ? Extent(1) : draw.shape(x).back();
  return convolve(draw, x, draw.window(draw.shape(x), 3), groups > 1 ? groups : draw.channels(),
                  groups);
}

ValueId transposed_conv(Draw& draw) {
  const int64_t groups = draw.one_of({1, 1, 3});
  const Shape shape{draw.between(1, 2), draw.between(2, 7), draw.between(2, 9),
                    groups * draw.between(1, 9)};
  Window window = draw.window({1, 99, 99, 1}, 4);
  for (int axis = 0; axis < 2; ++axis) window.pad_after[axis] -= draw.between(0, 2);
  return convolve<op::TransposedConv>(draw, draw.tensor(shape, draw.any_encoding()), window,
                                      groups * draw.between(1, 9), groups);
}

/// With enough filters, or groups, for each phase to be a layer of its own.
ValueId transposed_phases(Draw& draw) {
  const bool is_depthwise = draw.chance(0.3);
  const bool is_line = draw.chance();
  const Shape shape{draw.between(1, 2), is_line ? 1 : draw.between(2, 5), draw.between(3, 20),
                    draw.between(8, 20)};
  Window window = Window::dense({1, 1});
  for (int axis = is_line ? 1 : 0; axis < 2; ++axis) {
    window.stride[axis] = draw.between(1, 4);
    window.size[axis] = draw.chance() ? 2 * window.stride[axis] : draw.between(2, 5);
    window.dilation[axis] = draw.one_of({1, 1, 1, 2});
    window.pad_before[axis] = draw.between(-1, 1);
    window.pad_after[axis] = draw.between(-2, 1);
  }
  return convolve<op::TransposedConv>(draw, draw.tensor(shape, draw.any_encoding()), window,
                                      is_depthwise ? shape[3] : draw.between(16, 50),
                                      is_depthwise ? shape[3] : 1);
}

ValueId matmul(Draw& draw) {
  const int64_t depth = draw.between(1, 300);
  const int64_t columns = draw.chance(0.2) ? draw.between(200, 500) : draw.channels();
  const ValueId x =
      draw.tensor({draw.between(1, 2), draw.between(1, 20), depth}, draw.any_encoding());
  if (draw.chance()) return Operands(draw, x, {depth, columns}, 1).add(draw, op::MatMul{});
  return Operands(draw, x, {columns, depth}, 0).add(draw, op::MatMul{.transposed_b = true});
}

/// One row, by enough panels of weights to be read side by side.
ValueId matrix_vector(Draw& draw) {
  const int64_t depth = draw.between(1, 200);
  const int64_t columns = draw.between(30, 700);
  const ValueId x = draw.floats({1, depth});
  const ValueId product = Operands(draw, x, {depth, columns}, 1).add(draw, op::MatMul{});
  return draw.chance() ? product : draw.binary(BinaryKind::add, product, draw.floats({1, columns}));
}

ValueId batched_matmul(Draw& draw) {
  const int64_t depth = draw.between(1, 70);
  const Encoding encoding = draw.any_encoding();
  const ValueId a = draw.tensor({draw.one_of({1, 2}), 3, draw.between(1, 40), depth}, encoding);
  Shape shape{2, draw.one_of({1, 3}), depth, draw.channels()};
  const bool transposed = draw.chance();
  if (transposed) std::swap(shape[2], shape[3]);
  if (!encoding.quantization) return draw.add(op::MatMul{transposed}, {a, draw.floats(shape)});
  const ValueId b = draw.tensor(shape, draw.quantized(draw.byte_type(), 0.01F));
  return draw.add(op::MatMul{transposed}, {a, b}, draw.quantized(encoding.type, 0.4F));
}

ValueId activate(Draw& draw, ValueId x) {
  switch (draw.between(0, 4)) {
    case 0: return draw.clamp(x, {0, 2});
    case 1: return draw.unary(UnaryKind::hard_swish, x);
    case 2: return draw.add(op::Unary{UnaryKind::leaky_relu, 0.1F}, {x});
    case 3: return draw.binary(BinaryKind::prelu, x, draw.weights({draw.shape(x).back()}));
    default: return x;
  }
}

ValueId epilogue(Draw& draw) {
  const ValueId x = draw.unary(UnaryKind::negate, draw.floats(draw.image(draw.between(1, 40))));
  const int64_t channels = draw.shape(x).back();
  const int64_t added = draw.one_of<int64_t>({0, draw.between(1, 40)});
  const int64_t groups = added == 0 && draw.chance() ? channels : 1;
  const Window window = draw.chance() ? same_3x3() : Window::dense({1, 1});
  const ValueId y = convolve(draw, x, window, channels + added, groups);
  const op::Pad pad{{0, 0, 0, 0}, {0, 0, 0, added}};
  const ValueId residual = added == 0 ? x : draw.add(pad, {x, draw.scalar_like(x, 0)});
  return activate(draw, draw.binary(BinaryKind::add, residual, y));
}

/// The element-wise work on either side of a layer that can join its step.
ValueId heads_and_tails(Draw& draw) {
  const Encoding encoding = draw.any_encoding();
  const auto combine = [&](BinaryKind kind, ValueId a, ValueId b) {
    if (draw.chance()) std::swap(a, b);
    return draw.add(op::Binary{kind}, {a, b}, encoding);
  };
  const int64_t channels = draw.between(16, 50);
  const Shape shape = draw.chance(0.15) ? Shape{2, 40, 37, channels} : draw.image(channels);
  ValueId x = draw.tensor(shape, encoding);
  if (draw.chance()) {
    x = combine(BinaryKind::multiply, x, draw.tensor({shape[0], 1, 1, channels}, encoding));
  } else if (draw.chance(0.7)) {
    x = combine(BinaryKind::multiply, x,
                draw.weights({draw.one_of<int64_t>({1, channels})}, encoding));
    x = combine(BinaryKind::add, x, draw.weights({channels}, encoding));
  }
  const bool is_depthwise = draw.chance(0.2);
  const Window window = is_depthwise || draw.chance(0.2) ? same_3x3() : Window::dense({1, 1});
  const Shape weights{is_depthwise ? channels : draw.channels(), window.size[0], window.size[1],
                      is_depthwise ? 1 : channels};
  Operands operands(draw, x, weights, 0);
  if (operands.output.type == DataType::int32) operands.output = encoding;
  x = operands.add(draw, op::Conv{window, is_depthwise ? channels : 1});
  for (int64_t left = draw.between(0, 3); left > 0; --left) {
    const UnaryKind kind = draw.one_of({UnaryKind::gelu, UnaryKind::swish, UnaryKind::tanh});
    if (draw.chance(0.4)) {
      x = combine(BinaryKind::add, x, draw.tensor(draw.shape(x), encoding));
    } else {
      x = encoding.quantization ? draw.add(op::Rescale{}, {x}, encoding) : draw.unary(kind, x);
    }
  }
  return x;
}

/// Two halves, of which one is a slice, joined and shuffled.
ValueId channel_shuffle(Draw& draw) {
  const Encoding encoding = draw.any_encoding();
  const int64_t half = draw.between(2, 40);
  const Shape image = draw.image(half);
  const ValueId wide = draw.add(op::Clamp{{0, 100}},
                                {draw.tensor({image[0], image[1], image[2], 2 * half}, encoding)});
  const ValueId joined =
      draw.concat({draw.slice(wide, 3, half, half), draw.tensor(image, encoding)}, 3);
  return draw.transpose(draw.reshape(joined, {image[0], image[1], image[2], 2, half}),
                        {0, 1, 2, 4, 3});
}

/// Layers in a row, on images large enough to be run a few lines at a time.
ValueId depth_first(Draw& draw) {
  const Encoding encoding = draw.any_encoding();
  const Shape shape{draw.between(1, 2), draw.between(55, 85), draw.between(55, 85),
                    draw.between(3, 12)};
  const ValueId first = draw.tensor(shape, encoding);
  ValueId x = first;
  for (int64_t layers = draw.between(2, 4); layers > 0; --layers) {
    const int64_t channels = draw.shape(x).back();
    const bool spatial = channels > 12 && draw.chance(0.8);
    const Window window =
        spatial || channels < 6 ? draw.window(draw.shape(x), 5) : Window::dense({1, 1});
    const int64_t filters = spatial ? channels : channels > 12 ? shape[3] : draw.between(40, 100);
    const Shape weights{filters, window.size[0], window.size[1], spatial ? 1 : channels};
    Operands operands(draw, x, weights, 0);
    if (encoding.quantization && !operands.output.quantization) operands.output = encoding;
    x = operands.add(draw, op::Conv{window, spatial ? channels : 1});
    if (!encoding.quantization) x = activate(draw, x);
    if (!encoding.quantization && layers == 2) x = draw.unary(UnaryKind::swish, x);
  }
  const bool adds = draw.type(x) == encoding.type && draw.shape(x) == shape;
  return adds ? draw.add(op::Binary{BinaryKind::add}, {x, first}, encoding) : x;
}

/// Slices and concatenations of channels, which the planner turns into strided operands.
ValueId strided(Draw& draw) {
  const Encoding encoding = draw.any_encoding();
  const int64_t channels = draw.between(17, 40);
  const op::Clamp clamp{{0, 100}};
  const ValueId whole = draw.add(clamp, {draw.tensor(draw.image(channels + 5), encoding)});
  const ValueId x = draw.slice(whole, 3, draw.between(0, 5), channels);
  const int64_t groups = draw.chance() ? 1 : channels;
  Operands operands(draw, x, {channels, 3, 3, channels / groups}, 0);
  operands.output = encoding;
  const ValueId parts =
      draw.concat({operands.add(draw, op::Conv{same_3x3(), groups}), draw.add(clamp, {x}),
                   draw.add(op::Pool{PoolKind::maximum, same_3x3()}, {x})},
                  3);
  return draw.add(clamp, {parts});
}

ValueId attention(Draw& draw) {
  const op::Attention op{0.3F, draw.chance(), draw.chance(), draw.chance()};
  const int64_t batch = draw.between(1, 2);
  const int64_t groups = draw.between(1, 3);
  const int64_t queries = draw.one_of<int64_t>({1, draw.between(2, 110)});
  const int64_t keys = draw.between(1, 90);
  const int64_t depth = draw.one_of({5, 16, 32});
  const auto heads = [&](int64_t count, int64_t length, int64_t size, bool interleaved) {
    return draw.floats(interleaved ? Shape{batch, length, count, size}
                                   : Shape{batch, count, length, size});
  };
  ValueIds inputs{heads(groups * draw.between(1, 2), queries, depth, op.interleaved_query),
                  heads(groups, keys, depth, op.interleaved_key_value),
                  heads(groups, keys, draw.one_of({7, 16, 64}), op.interleaved_key_value)};
  if (draw.chance()) inputs.push_back(draw.floats({batch, 1, draw.chance() ? 1 : queries, keys}));
  return draw.add(op, inputs);
}

/// Masks of every shape, over keys and values of which some aren't finite, masked or not.
ValueId masked_attention(Draw& draw) {
  const double fill = draw.one_of({-HUGE_VAL, -1e30});
  const op::Attention op{.scale = 0.3F,
                         .interleaved_query = draw.chance(),
                         .interleaved_output = draw.chance(),
                         .zero_undefined_rows = draw.chance(0.3),
                         .masked_below = -1e29F,
                         .zero_masked_rows = draw.chance()};
  const int64_t batch = draw.between(1, 2);
  const int64_t groups = draw.between(1, 2);
  const int64_t heads = groups * draw.between(1, 2);
  const int64_t queries = draw.one_of<int64_t>({1, draw.between(2, 110)});
  const int64_t keys = draw.one_of<int64_t>({draw.between(1, 4), draw.between(5, 70)});
  const auto with_some = [&](const Shape& shape, double share, std::initializer_list<double> odd) {
    Values added(shape.elements());
    for (double& value : added) value = draw.chance(share) ? draw.one_of(odd) : 0;
    return draw.binary(BinaryKind::add, draw.floats(shape),
                       draw.constant(tensor({DataType::float32}, shape, added)));
  };
  const auto or_one = [&](int64_t extent) { return draw.chance() ? extent : 1; };
  const double rare = 1.0 / static_cast<double>(keys);
  const ValueId query = draw.floats(op.interleaved_query ? Shape{batch, queries, heads, 5}
                                                         : Shape{batch, heads, queries, 5});
  const ValueId key = with_some({batch, groups, keys, 5}, rare / 8, {NAN});
  const ValueId value =
      with_some({batch, groups, keys, draw.one_of({7, 16, 64})}, rare, {NAN, HUGE_VAL, -HUGE_VAL});
  const ValueId mask =
      with_some({or_one(batch), or_one(heads), or_one(queries), keys}, 0.7, {fill, -HUGE_VAL});
  return draw.add(op, {query, key, value, mask});
}

/// A causal mask that hides whole blocks, or enough keys for threads to share those of one head.
ValueId long_attention(Draw& draw) {
  const op::Attention op{.scale = 0.3F, .masked_below = op::Attention::additive_mask_limit};
  const int64_t queries = draw.one_of<int64_t>({1, draw.between(2, 6), draw.between(7, 130)});
  const int64_t keys = queries + draw.between(100, queries < 7 ? 2200 : 200);
  const int64_t window = draw.one_of({keys, draw.between(1, 100)});
  Values mask(queries * keys);
  for (int64_t i = 0; i < queries * keys; ++i) {
    const int64_t behind = keys - queries + i / keys - i % keys;
    mask[i] = behind >= 0 && behind < window ? 0 : -HUGE_VAL;
  }
  const int64_t depth = draw.one_of({3, queries < 7 ? 64 : 8});
  return draw.add(op, {draw.floats({1, draw.between(1, 2), queries, depth}),
                       draw.floats({1, 1, keys, depth}), draw.floats({1, 1, keys, 5}),
                       draw.constant(tensor({DataType::float32}, {queries, keys}, mask))});
}

/// Gives the result and the caches, end to end.
ValueId cached_attention(Draw& draw) {
  using enum op::CachedAttention::Source;
  op::CachedAttention op{.groups = draw.between(1, 2),
                         .depth = draw.one_of({6, 16, 36, 64}),
                         .source = draw.one_of({separate, packed, packed, none}),
                         .scale = 0.3F,
                         .cap = draw.one_of({0.0F, 0.0F, 0.8F}),
                         .window = draw.one_of<int64_t>({-1, -1, draw.between(1, 90)}),
                         .rotates = draw.chance(0.7),
                         .adjacent_pairs = draw.chance(),
                         .has_bias = draw.chance(0.3)};
  op.heads = op.groups * draw.between(1, 5);
  op.slides = op.window > 0 && op.source != none && draw.chance();
  const int64_t batch = draw.between(1, 2);
  const int64_t queries = draw.one_of<int64_t>({1, draw.between(2, 30)});
  const int64_t total = queries + draw.one_of<int64_t>({0, draw.between(1, 150)});
  int64_t capacity = op.source == none || draw.chance() ? total + 3 : total - queries;
  if (op.slides) capacity = op.window + draw.between(0, 9);
  op.least_capacity = op.slides ? 0 : total;

  const DataType type = draw.one_of({DataType::float32, DataType::float32, DataType::float16});
  const auto cache = [&] {
    return draw.cast(draw.floats({batch, op.groups, capacity, op.depth}), type);
  };
  const auto fresh = [&](int64_t heads) { return draw.floats({batch, queries, heads * op.depth}); };
  Values lasts(batch);
  for (double& last : lasts) last = draw.between(total > queries ? queries : 1, total) - 1;
  ValueIds inputs{fresh(op.heads + (op.source == packed ? 2 * op.groups : 0)), cache(), cache(),
                  draw.constant(tensor({DataType::int32}, {batch}, lasts))};
  if (op.source == separate) inputs.insert(inputs.end(), {fresh(op.groups), fresh(op.groups)});
  // Whole numbers make turning exact, so that a key rounds to the same float16 on every back end.
  const Shape angles{total, draw.one_of({op.depth / 2, draw.between(1, op.depth / 2)})};
  for (int i = 0; op.rotates && i < 2; ++i) {
    Values table(angles.elements());
    for (double& entry : table) entry = draw.between(-1, 1);
    inputs.push_back(draw.constant(tensor({DataType::float32}, angles, table)));
  }
  if (op.has_bias)
    inputs.push_back(draw.floats({1, draw.one_of<int64_t>({1, op.heads}), queries, total}));

  ValueIds outputs = draw.add_all(op, inputs);
  for (ValueId& id : outputs)
    id = draw.reshape(draw.cast(id, DataType::float32), {draw.shape(id).elements()});
  return draw.concat(outputs, 0);
}

ValueId rotary(Draw& draw) {
  const Shape shape{draw.between(1, 2), draw.between(1, 5), draw.between(1, 9),
                    draw.channels() + 1};
  const auto or_one = [&](int axis) { return draw.chance() ? shape[axis] : 1; };
  const Shape angles{or_one(0), or_one(1), or_one(2),
                     draw.one_of({shape[3] / 2, draw.between(1, shape[3] / 2)})};
  return draw.add(op::Rotary{draw.chance()},
                  {draw.floats(shape), draw.floats(angles), draw.floats(angles)});
}

constexpr std::array cases{
    Case{"conv", 60, conv},
    Case{"pointwise", 60, pointwise},
    Case{"wide_3x3", 12, wide_3x3},
    Case{"wide_3x3_bytes", 16, wide_3x3_bytes},
    Case{"few_filters", 50, few_filters},
    Case{"long_line", 20, long_line},
    Case{"depthwise", 120, depthwise},
    Case{"grouped", 50, grouped},
    Case{"groups_of_four", 30, groups_of_four},
    Case{"depthwise_3x3_bytes", 30, depthwise_3x3_bytes},
    Case{"wide_integers", 20, wide_integers},
    Case{"transposed_conv", 50, transposed_conv},
    Case{"transposed_phases", 60, transposed_phases},
    Case{"matmul", 50, matmul},
    Case{"matrix_vector", 16, matrix_vector},
    Case{"batched_matmul", 20, batched_matmul},
    Case{"epilogue", 50, epilogue},
    Case{"heads_and_tails", 50, heads_and_tails},
    Case{"channel_shuffle", 12, channel_shuffle},
    Case{"depth_first", 24, depth_first},
    Case{"strided", 16, strided},
    Case{"attention", 24, attention},
    Case{"masked_attention", 40, masked_attention},
    Case{"long_attention", 16, long_attention},
    Case{"cached_attention", 60, cached_attention},
    Case{"rotary", 20, rotary},
};

}  // namespace

std::span<const Case> product_cases() {
  return cases;
}

}  // namespace ulna::test
