// Layers that work on each element, or along axes.

#include <array>
#include <cmath>
#include <numeric>

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "formats/arm_nn/rules.hpp"
#include "formats/common/indices.hpp"
#include "formats/common/reductions.hpp"

namespace ulna::arm_nn {
namespace {

/// On the stored values where that is the same, so that it can join the layer before.
Term bounded(const LayerNode& node, double least, double most) {
  const Term x = node.stored(0);
  const Quantization& quantization = x.quantization();
  if (!quantization || x.encoding() != node.encoding()) return node.real(0).clamp({least, most});
  const auto stored = [&](double limit) {
    return std::clamp(std::round(limit / quantization.scale()) + quantization.zero_point(),
                      lowest_value(x.type()), highest_value(x.type()));
  };
  return x.clamp({stored(least), stored(most)});
}

Term activation(const LayerNode& node) {
  enum class Function : uint8_t {
    sigmoid,
    tanh,
    linear,
    relu,
    bounded_relu,
    soft_relu,
    leaky_relu,
    abs,
    sqrt,
    square,
    elu,
    hard_swish,
    gelu
  };
  const auto a = static_cast<float>(node.descriptor.real("a"));
  const auto b = static_cast<float>(node.descriptor.real("b"));
  const Term x = node.real(0);
  switch (static_cast<Function>(node.descriptor["function"])) {
    case Function::sigmoid: return x.apply(UnaryKind::sigmoid);
    case Function::tanh: return (x * b).apply(UnaryKind::tanh) * a;
    case Function::linear: return x * a + b;
    case Function::relu: return bounded(node, 0, HUGE_VAL);
    case Function::bounded_relu:
      check_model(!std::isnan(a) && !std::isnan(b), "its bounds aren't numbers");
      return bounded(node, std::min(a, b), a);
    case Function::soft_relu: return x.apply(UnaryKind::softplus);
    case Function::leaky_relu: return x.apply(op::Unary{UnaryKind::leaky_relu, a});
    case Function::abs: return x.apply(UnaryKind::abs);
    case Function::sqrt: return x.apply(UnaryKind::sqrt);
    case Function::square: return x * x;
    case Function::elu: return x.apply(op::Unary{UnaryKind::elu, a});
    case Function::hard_swish: return x.apply(UnaryKind::hard_swish);
    default: return x.apply(UnaryKind::gelu);
  }
}

template <UnaryKind Function>
Term unary_layer(const LayerNode& node) {
  return node.value(0).apply(Function);
}

constexpr std::array unary_functions{UnaryKind::abs, UnaryKind::rsqrt,  UnaryKind::sqrt,
                                     UnaryKind::exp, UnaryKind::negate, UnaryKind::bitwise_not,
                                     UnaryKind::log, UnaryKind::sin,    UnaryKind::ceil};

Term chosen_unary(const LayerNode& node) {
  return node.value(0).apply(unary_functions[node.descriptor["function"]]);
}

/// The core's integer operators are within a step only if no scale is vastly finer than another.
bool suits_integers(Term a, Term b, const Encoding& result, BinaryKind kind) {
  if (!a.quantization() || !b.quantization() || !is_8_bit(a.type()) || a.type() != b.type() ||
      a.type() != result.type || kind > BinaryKind::multiply) {
    return false;
  }
  const double first = a.quantization().scale();
  const double second = b.quantization().scale();
  const double gain = (kind == BinaryKind::multiply ? first * second : std::max(first, second)) /
                      result.quantization.scale();
  return gain > 0x1p-24 && gain < 0x1p8;
}

Term combine(const LayerNode& node, BinaryKind kind) {
  const Term a = node.stored(0);
  const Term b = node.stored(1);
  if (suits_integers(a, b, node.encoding(), kind))
    return a.apply(op::Binary{kind}, {b}, node.encoding());
  return node.value(0).apply(kind, node.value(1));
}

template <BinaryKind Function>
Term binary_layer(const LayerNode& node) {
  return combine(node, Function);
}

Term chosen_binary(const LayerNode& node) {
  using enum BinaryKind;
  constexpr std::array functions{add,      divide,   maximum, minimum,     multiply,
                                 subtract, subtract, power,   floor_divide};
  constexpr int64_t squared_difference = 6;
  const int64_t code = node.descriptor["function"];
  if (code != squared_difference) return combine(node, functions[code]);
  const Term difference = node.value(0) - node.value(1);
  return difference * difference;
}

Term greater(const LayerNode& node) {
  return node.value(1) < node.value(0);
}

Term comparison(const LayerNode& node) {
  using enum BinaryKind;
  constexpr std::array functions{equal, less, less_equal, less, less_equal, not_equal};
  const int64_t code = node.descriptor["function"];
  const int first = code == 1 || code == 2 ? 1 : 0;
  return node.value(first).apply(functions[code], node.value(1 - first));
}

Term logical_binary(const LayerNode& node) {
  const bool is_or = node.descriptor["function"] == 1;
  return combine(node, is_or ? BinaryKind::bitwise_or : BinaryKind::bitwise_and);
}

Term same_value(const LayerNode& node) {
  return node.value(0);
}

Term cast(const LayerNode& node) {
  return node.stored(0).relabel({}).cast(node.encoding().type);
}

template <bool Logarithm>
Term softmax(const LayerNode& node) {
  const Term x = node.real(0);
  const auto beta = static_cast<float>(node.descriptor.real("beta"));
  return (x * beta).apply(op::Softmax{x.axis(node.descriptor["axis"]), 1, Logarithm});
}

Term reduce_along(const LayerNode& node, ReduceKind kind) {
  const Term x = node.value(0);
  std::vector<int64_t> listed = node.descriptor.list("axes");
  if (listed.empty()) {
    listed.resize(x.rank());
    std::iota(listed.begin(), listed.end(), 0);
  }
  const Axes axes = lower::checked_axes(listed, x.rank());
  const Term y = x.reduce(kind, axes);
  return node.descriptor["keeps_axes"] != 0 ? y : y.reshape(lower::without_axes(y.shape(), axes));
}

Term mean(const LayerNode& node) {
  return reduce_along(node, ReduceKind::mean);
}

Term reduce(const LayerNode& node) {
  using enum ReduceKind;
  return reduce_along(
      node, std::array{sum, maximum, mean, minimum, product}[node.descriptor["function"]]);
}

Term arg_min_max(const LayerNode& node) {
  return lower::arg_extremum(node.value(0), node.descriptor["axis"],
                             {.greatest = node.descriptor["function"] == 1});
}

/// In channels-last, with leading axes of 1 as Arm NN supposes them.
Term image_of(const LayerNode& node) {
  Term x = node.real(0);
  while (x.rank() < 4) x = x.unsqueeze(0);
  return node.channels_last(x);
}

Term like_input(const LayerNode& node, Term y) {
  return node.own_layout(y).reshape(node.stored(0).shape());
}

Term batch_normalization(const LayerNode& node) {
  const auto statistic = [&](int index) { return node.real(node.held(index)).flatten(); };
  const Term gain =
      statistic(3) / (statistic(1) + node.descriptor.real("epsilon")).apply(UnaryKind::sqrt);
  return like_input(node, image_of(node) * gain + (statistic(2) - gain * statistic(0)));
}

Term instance_normalization(const LayerNode& node) {
  const Descriptor& d = node.descriptor;
  const op::Normalize normalize{lower::checked_axes(Shape{1, 2}, 4),
                                static_cast<float>(d.real("epsilon"))};
  return like_input(node, image_of(node).apply(normalize) * d.real("gamma") + d.real("beta"));
}

Term l2_normalization(const LayerNode& node) {
  const Term x = image_of(node);
  const Term energy = (x * x).sum(-1).apply(BinaryKind::maximum, node.descriptor.real("epsilon"));
  return like_input(node, x * energy.apply(UnaryKind::rsqrt));
}

Term local_normalization(const LayerNode& node) {
  const Descriptor& d = node.descriptor;
  const Term x = image_of(node);
  const int64_t radius = d["size"] / 2;
  if (d["within_channel"] == 0) {
    return like_input(node, lower::normalize_locally(x, {-1, radius, radius, d.real("k"),
                                                         d.real("alpha"), d.real("beta")}));
  }
  const int64_t side = 2 * radius + 1;
  op::Pool pool{PoolKind::average, Window::dense({side, side}), {radius, radius}, {radius, radius}};
  pool.window.pad_before = pool.window.pad_after = {radius, radius};
  const double area = static_cast<double>(side) * static_cast<double>(side);
  const Term divisor = (x * x).apply(pool) * (area * d.real("alpha")) + d.real("k");
  return like_input(node, x * divisor.apply(BinaryKind::power, -d.real("beta")));
}

void check_local_normalization(const Descriptor& descriptor) {
  require_code(descriptor, "within_channel", 2);
  check_supported(descriptor["method"] == 0, "LocalContrast");
}

template <int Count>
void check_function(const Descriptor& descriptor) {
  require_code(descriptor, "function", Count);
}

}  // namespace

std::vector<Rule> arithmetic_rules() {
  constexpr std::string_view function = "function:b";
  return {
      {Kind::abs, "Abs", unary_layer<UnaryKind::abs>},
      Rule{Kind::activation, "Activation", activation, "function:b a:f b:f"}.checked(
          check_function<13>),
      {Kind::addition, "Addition", binary_layer<BinaryKind::add>},
      Rule{Kind::arg_min_max, "ArgMinMax", arg_min_max, "function:b axis:i"}.checked(
          check_function<2>),
      {Kind::batch_normalization, "BatchNormalization", batch_normalization, "epsilon:f layout:b",
       4},
      Rule{Kind::binary, "ElementwiseBinary", chosen_binary, function}.checked(check_function<9>),
      Rule{Kind::cast, "Cast", cast}.copying(),
      Rule{Kind::comparison, "Comparison", comparison, function}.checked(check_function<6>),
      {Kind::dequantize, "Dequantize", same_value},
      {Kind::division, "Division", binary_layer<BinaryKind::divide>},
      {Kind::equal, "Equal", binary_layer<BinaryKind::equal>},
      {Kind::floor, "Floor", unary_layer<UnaryKind::floor>},
      {Kind::greater, "Greater", greater},
      {Kind::instance_normalization, "InstanceNormalization", instance_normalization,
       "gamma:f beta:f epsilon:f layout:b"},
      {Kind::l2_normalization, "L2Normalization", l2_normalization, "layout:b=1 epsilon:f=1e-12"},
      Rule{Kind::logical_binary, "LogicalBinary", logical_binary, function}.checked(
          check_function<2>),
      {Kind::log_softmax, "LogSoftmax", softmax<true>, "beta:f=1 axis:i=-1"},
      {Kind::maximum, "Maximum", binary_layer<BinaryKind::maximum>},
      {Kind::mean, "Mean", mean, "axes:U keeps_axes:b"},
      {Kind::minimum, "Minimum", binary_layer<BinaryKind::minimum>},
      {Kind::multiplication, "Multiplication", binary_layer<BinaryKind::multiply>},
      Rule{Kind::normalization, "Normalization", local_normalization,
           "within_channel:b method:b size alpha:f beta:f k:f layout:b=1"}
          .checked(check_local_normalization),
      {Kind::prelu, "Prelu", binary_layer<BinaryKind::prelu>},
      {Kind::quantize, "Quantize", same_value},
      Rule{Kind::reduce, "Reduce", reduce, "keeps_axes:b axes:U function:b"}.checked(
          check_function<5>),
      {Kind::rsqrt, "Rsqrt", unary_layer<UnaryKind::rsqrt>},
      {Kind::softmax, "Softmax", softmax<false>, "beta:f axis:i=-1"},
      {Kind::subtraction, "Subtraction", binary_layer<BinaryKind::subtract>},
      Rule{Kind::unary, "ElementwiseUnary", chosen_unary, function}.checked(check_function<9>),
  };
}

}  // namespace ulna::arm_nn
