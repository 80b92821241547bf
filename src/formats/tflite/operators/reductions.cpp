#include "formats/common/reductions.hpp"

#include "base/data_type.hpp"
#include "formats/common/axes.hpp"
#include "formats/common/indices.hpp"
#include "formats/tflite/operators/tables.hpp"
#include "ops/fixed_point/functions.hpp"
#include "ops/support/portable_math.hpp"

namespace ulna::tflite {
namespace {

op::Reduce reduction(Call& call, ReduceKind kind) {
  const std::vector<int64_t> axes = call.integers(1);
  const int rank = call.b.rank(call.input(0));
  return {kind, rank == 0 ? Axes{} : lower::checked_axes(axes, rank)};
}

template <ReduceKind Kind>
void extremum(Call& call) {
  const op::Reduce reduce = reduction(call, Kind);
  call.set_output(lower::reduce(call.b, call.input(0), reduce, call.settings.flag("keep_axes")));
}

template <ReduceKind Kind>
void total(Call& call) {
  op::Reduce reduce = reduction(call, Kind);
  const ValueId x = call.input(0);
  reduce.rounding = usual_rounding(call.b, x);
  call.set_output(
      lower::reduce(call.b, x, reduce, call.settings.flag("keep_axes"), call.encoding()));
}

/// LiteRT spreads the change of scale over the factors, so that the running product stays in range.
void quantized_product(Call& call) {
  Builder& b = call.b;
  const Axes axes = reduction(call, ReduceKind::product).axes;
  const ValueId x = call.input(0);
  const Encoding result = call.encoding();
  require_quantized(b.encoding(x));
  require_quantized(result);
  Shape order;
  Shape shape = b.shape(x);
  for (const bool reduced : {false, true}) {
    for (int axis = 0; axis < shape.rank(); ++axis) {
      if (axes.contains(axis) != reduced) continue;
      order.push_back(axis);
      if (reduced) shape[axis] = 1;
    }
  }
  check_supported(b.shape(x).elements() > 0, "is not implemented for empty quantised input");
  const int64_t count = b.shape(x).elements() / shape.elements();
  const double root =
      portable::exp(portable::log(result.quantization.scale()) / static_cast<double>(count));
  const auto multiplier = fixed_point::quantize_multiplier(b.info(x).quantization.scale() / root);
  const auto multiply = [=](const Context& /*context*/, std::span<const Tensor> in,
                            std::span<const Tensor> out) {
    const int32_t* factors = in[0].values<int32_t>().data();
    for (int32_t& product : out[0].mutable_values<int32_t>()) {
      product = *factors++;
      for (int64_t i = 1; i < count; ++i) {
        product = fixed_point::rescale_wide(int64_t{product} * *factors++, multiplier);
      }
      product = fixed_point::rescale_wide(product, multiplier);
    }
  };
  if (!call.settings.flag("keep_axes")) shape = lower::without_axes(shape, axes);
  const ValueId rows = without_zero_point(b, b.transpose(x, order), DataType::int32);
  const TensorInfo products{DataType::int32, shape, {result.quantization.scale(), 0}};
  const ValueId y = b.on_host("product", {rows}, {products}, multiply).front();
  call.set_output(b.add(op::Rescale{}, {y}, result));
}

void reduce_prod(Call& call) {
  if (call.encoding().quantization) return quantized_product(call);
  total<ReduceKind::product>(call);
}

template <bool Greatest>
void arg_extremum(Call& call) {
  const int64_t axis = call.integer(1);
  const ValueId position = lower::arg_extremum(call.b, call.input(0), axis, {Greatest});
  call.set_output(call.b.cast(position, call.encoding().type));
}

void top_k(Call& call) {
  Builder& b = call.b;
  const int64_t count = call.integer(1);
  const ValueId x = call.input(0);
  const ValueIds best = b.add_all(op::TopK{lower::checked_axis(-1, b.rank(x)), count}, {x});
  call.set_output(0, best[0]);
  call.set_output(1, b.cast(best[1], call.declared_output(1).info.type));
}

void cumsum(Call& call) {
  const int64_t axis = call.integer(1);
  const lower::Cumulation options{ReduceKind::sum, call.settings.flag("exclusive"),
                                  call.settings.flag("reverse")};
  call.set_output(lower::cumulate(call.b, call.input(0), axis, options));
}

/// Divides each row of int32 values by its norm, giving 7 fraction bits.
/// LiteRT adds `EarlyBits` of those before it multiplies.
template <int EarlyBits>
void normalize_rows(const Context& /*context*/, std::span<const Tensor> in,
                    std::span<const Tensor> out) {
  const std::span<const int32_t> values = in[0].values<int32_t>();
  const std::span<int32_t> results = out[0].mutable_values<int32_t>();
  const size_t depth = in[0].shape().back();
  for (size_t first = 0; first < values.size(); first += depth) {
    int64_t energy = 0;
    for (const int64_t x : values.subspan(first, depth)) energy += x * x;
    const auto inverse = fixed_point::reciprocal_sqrt(fixed_point::saturate(energy));
    for (size_t i = first; i < first + depth; ++i) {
      results[i] = fixed_point::rescale(values[i] * (1 << EarlyBits),
                                        {inverse.mantissa, inverse.exponent + 7 - EarlyBits});
    }
  }
}

void l2_normalization(Call& call) {
  Builder& b = call.b;
  const ValueId x = call.input(0);
  if (is_float(b.type(x))) {
    call.set_output(b.clamp(lower::l2_normalize(b, x, -1, 1e-6), fused_bounds(call)));
    return;
  }
  require_quantized(b.encoding(x));
  const ValueId centred = without_zero_point(b, x, DataType::int32);
  const auto normalize = b.type(x) == DataType::uint8 ? normalize_rows<7> : normalize_rows<0>;
  const ValueId unit = b.on_host("l2_normalize", {centred}, {b.info(centred)}, normalize)[0];
  const op::Rescale narrow{fused_bounds(call), Rounding::fixed_point};
  call.set_output(b.add(narrow, {b.relabel(unit, {1.0F / 128, 0})}, call.encoding()));
}

void local_response_normalization(Call& call) {
  const Settings& settings = call.settings;
  const int64_t radius = settings.integer("radius");
  call.set_output(lower::normalize_locally(
      call.b, call.input(0),
      {-1, radius, radius, settings.real("bias"), settings.real("alpha"), settings.real("beta")}));
}

}  // namespace

std::span<const Rule> reduction_rules() {
  using namespace types;
  using enum ReduceKind;
  constexpr Types numbers = floats | quantized | indices;
  static constexpr Rule rules[] = {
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
  return rules;
}

}  // namespace ulna::tflite
