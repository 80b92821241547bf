#include "backends/cpu/products/epilogue_tables.hpp"

#include <bit>
#include <cstring>

#include <ulna/backend/formulas.hpp>

#include "base/data_type.hpp"
#include "ops/support/weight_sums.hpp"

namespace ulna::cpu {

float multiplier_of(const LayerSpec& spec, int64_t channel) {
  return product_multiplier(spec.input.quantization, spec.weights.info.quantization,
                            spec.output.quantization, channel);
}

namespace {

using RescaleRule = fixed_point::ChannelRescale::Rule;

std::vector<fixed_point::ChannelRescale> exact_rescales(const Context& context,
                                                        const LayerSpec& spec) {
  if (spec.rescales) {
    const Buffer rows = spec.rescales.get(context);
    return fixed_point::stated_rescales({rows.as<int32_t>(), rows.bytes.size() / sizeof(int32_t)});
  }
  return fixed_point::product_rescales(context, spec.rounding, spec.input, spec.weights.info,
                                       spec.output);
}

/// Five arrays of 32-bit entries: the biases, two for the rescaling or activation, and the offsets
/// and sums of the weights.
class TableWriter {
 public:
  TableWriter(const Context& context, const LayerSpec& spec, std::span<std::byte> memory)
      : context_(context), spec_(spec), data_(memory.data()) {
    std::ranges::fill(memory, std::byte{0});
  }

  void add_bias() const {
    const Buffer bias = spec_.bias.get(context_);
    std::memcpy(data_, bias.bytes.data(), bias.bytes.size());
  }

  /// Byte kernels leave the input's zero point in, and so add it times each weight.
  void subtract_zero_point(const kernels::DotKernels& dots) const {
    const uint32_t zero_point =
        byte_encoding(spec_.input).zero_point - (dots.signed_bytes ? 128 : 0);
    if (zero_point == 0 && dots.packing != kernels::Packing::even_units) return;
    const Buffer source = spec_.weights.constant.get(context_);
    const std::span sums(table<uint32_t>(4), spec_.filters);
    add_weight_sums(spec_.weights.info, source.bytes, spec_.filters_last, sums);
    for (int64_t i = 0; i < spec_.filters; ++i) table<uint32_t>(0)[i] -= zero_point * sums[i];
  }

  void add_weight_offsets() const {
    for (int64_t i = 0; i < spec_.filters; ++i)
      table<int32_t>(3)[i] = -signed_zero_point(spec_.weights.info, i);
  }

  void add_slopes() const {
    const Buffer slopes = spec_.epilogue.slopes.get(context_);
    const bool shared = slopes.bytes.size() == sizeof(float);
    for (int64_t i = 0; i < spec_.filters; ++i)
      table<float>(1)[i] = slopes.as<float>()[shared ? 0 : i];
  }

  void add_rescaling(kernels::Rescaling rescaling) const {
    if (rescaling == kernels::Rescaling::nearest) {
      for (int64_t i = 0; i < spec_.filters; ++i) table<float>(1)[i] = multiplier_of(spec_, i);
    } else if (rescaling == kernels::Rescaling::fixed_point) {
      const std::vector<fixed_point::ChannelRescale> rescales = exact_rescales(context_, spec_);
      for (int64_t i = 0; i < spec_.filters; ++i) {
        table<int32_t>(1)[i] = rescales[i].fixed.mantissa;
        // Any exponent serves a mantissa of 0, and a negative one allows the faster rescale.
        table<int32_t>(2)[i] = rescales[i].fixed.mantissa == 0 ? -1 : rescales[i].fixed.exponent;
      }
    }
  }

 private:
  template <class T>
  T* table(int index) const {
    return reinterpret_cast<T*>(data_) + index * table_length(spec_);
  }

  const Context& context_;
  const LayerSpec& spec_;
  std::byte* data_;
};

kernels::Rescaling rescaling_of(const LayerSpec& spec) {
  if (!spec.output.quantization) return kernels::Rescaling::none;
  return spec.rounding == Rounding::nearest_even ? kernels::Rescaling::nearest
                                                 : kernels::Rescaling::fixed_point;
}

kernels::Activation activation_of(const Epilogue& epilogue) {
  switch (epilogue.activation) {
    case Epilogue::Activation::prelu: return kernels::Activation::prelu;
    case Epilogue::Activation::hard_swish: return kernels::Activation::hard_swish;
    case Epilogue::Activation::none: break;
  }
  return kernels::Activation::none;
}

Key key_or_none(const Constant& constant) {
  return constant ? constant.key() : Key{};
}

}  // namespace

EpilogueTables::EpilogueTables(const Context& context, const LayerSpec& spec,
                               const kernels::DotKernels& dots)
    : params_{.min = static_cast<float>(spec.epilogue.bounds.min),
              .max = static_cast<float>(spec.epilogue.bounds.max),
              .activation = activation_of(spec.epilogue),
              .rescaling = rescaling_of(spec),
              .encoding = byte_encoding(spec.output, spec.epilogue.bounds)} {
  if (spec.precision == Precision::float16) add_float16s(context, spec, dots);
  const bool folds = dots.numbers_per_unit == 4;
  const bool rescales = params_.rescaling != kernels::Rescaling::none;
  if (!spec.bias && !spec.epilogue.slopes && !folds && !rescales) return;

  const auto fill = [&](const Context& call, std::span<std::byte> memory) {
    const TableWriter tables(call, spec, memory);
    if (spec.bias) tables.add_bias();
    if (folds) tables.subtract_zero_point(dots);
    if (folds) tables.add_weight_offsets();
    if (spec.epilogue.slopes) tables.add_slopes();
    tables.add_rescaling(params_.rescaling);
  };
  const Key key = key_or_none(spec.bias).with(
      "epilogue", key_or_none(spec.epilogue.slopes), key_or_none(spec.weights.constant), folds,
      dots.packing, dots.signed_bytes, spec.filters, spec.filters_last, spec.input.type,
      spec.input.quantization, spec.weights.info, spec.output.quantization, spec.rounding,
      key_or_none(spec.rescales));
  const int64_t length = table_length(spec);
  tables_ =
      Constant::derived(key, (folds ? 5 : 3) * length * kernels::unit_bytes, fill).get(context);

  params_.bias = tables_.bytes.data();
  params_.slopes = params_.multipliers = tables_.as<float>() + length;
  params_.mantissas = tables_.as<int32_t>() + length;
  params_.exponents = tables_.as<int32_t>() + 2 * length;
  if (folds && !is_symmetric(spec.weights.info))
    params_.weight_offsets = tables_.as<int32_t>() + 3 * length;
  if (folds) params_.weight_sums = tables_.as<int32_t>() + 4 * length;
  if (params_.rescaling == kernels::Rescaling::nearest) {
    params_.amplifies = std::ranges::max(std::span(params_.multipliers, spec.filters)) >= 1;
    if (dots.takes_small_sums && !spec.dynamic) add_small_sums(context, spec, dots, key);
  } else if (spec.rescales && exact_rescales(context, spec).front().rule == RescaleRule::once) {
    params_.rescaling = kernels::Rescaling::fixed_point_once;
  } else if (rescales) {
    const int32_t exponent = std::ranges::max(std::span(params_.exponents, spec.filters));
    params_.amplifies = exponent > 0;
    if (exponent < 0 && params_.encoding.min >= params_.encoding.zero_point) {
      params_.rescaling = kernels::Rescaling::fixed_point_rectified;
    }
  }
}

void EpilogueTables::add_small_sums(const Context& context, const LayerSpec& spec,
                                    const kernels::DotKernels& dots, const Key& key) {
  using kernels::SmallSums;
  // Bytes are multiplied as they are, and int16 without their zero point.
  const int64_t largest_input = dots.numbers_per_unit == 4 ? 128 : 255;
  const auto* const biases = tables_.as<int32_t>();
  for (int64_t i = 0; i < spec.filters; ++i) {
    const int64_t largest_weight = 128 + std::abs(signed_zero_point(spec.weights.info, i));
    const int64_t reach = spec.depth() * largest_input * largest_weight;
    const auto largest_sum = static_cast<double>(std::abs(int64_t{biases[i]}) + reach);
    if (reach > SmallSums::reach || largest_sum > INT32_MAX ||
        !(largest_sum * std::abs(params_.multipliers[i]) < SmallSums::result_limit)) {
      return;
    }
  }
  const int64_t length = table_length(spec);
  const auto fill = [&](const Context& /*call*/, std::span<std::byte> memory) {
    auto* const starts = reinterpret_cast<int32_t*>(memory.data());
    auto* const addends = reinterpret_cast<float*>(memory.data()) + length;
    for (int64_t i = 0; i < length; ++i) {
      const int64_t gap =
          biases[i] - static_cast<int64_t>(std::bit_cast<float>(SmallSums::rounder));
      addends[i] = static_cast<float>(gap);
      // The start takes the low bits that the addend has no room for.
      starts[i] = SmallSums::rounder + static_cast<int32_t>(gap - static_cast<int64_t>(addends[i]));
    }
  };
  extra_tables_ = Constant::derived(key.with("small sums"), 2 * length * kernels::unit_bytes, fill)
                      .get(context);
  params_.small_sums = {extra_tables_.as<int32_t>(), extra_tables_.as<float>() + length};
}

void EpilogueTables::add_float16s(const Context& context, const LayerSpec& spec,
                                  const kernels::DotKernels& dots) {
  const int64_t pieces = ceil_div(spec.depth(), deepest_float16_sum);
  params_.float16_piece_bytes = 2 * round_up(ceil_div(spec.depth(), pieces), 8);
  params_.gives_float16 = spec.output.type == DataType::float16;
  if (!params_.gives_float16 || pieces > 1 || spec.has_residual()) return;

  const auto fill = [&](const Context& call, std::span<std::byte> memory) {
    std::ranges::fill(memory, std::byte{0});
    if (!spec.bias) return;
    dots.stage({.from = spec.bias.get(call).bytes.data(),
                .to = memory.data(),
                .rows = 1,
                .columns = spec.filters});
  };
  const Key key = key_or_none(spec.bias).with("float16 bias", spec.filters);
  extra_tables_ = Constant::derived(key, 2 * table_length(spec), fill).get(context);
  params_.float16_bias = extra_tables_.bytes.data();
}

bool ScalarEpilogue::is_needed(const Context& context, const LayerSpec& spec) {
  if (is_float(spec.input.type)) return false;
  if (!is_8_bit(spec.input.type)) return true;
  if (!spec.output.quantization) return !spec.epilogue.bounds.unbounded();
  if (!is_8_bit(spec.output.type)) return true;
  if (spec.rounding == Rounding::nearest_even) return false;
  return !std::ranges::all_of(exact_rescales(context, spec), [](const auto& rescale) {
    const bool attenuates = rescale.fixed.exponent < 0 || rescale.fixed.mantissa == 0;
    return rescale.rule == RescaleRule::twice || (rescale.rule == RescaleRule::once && attenuates);
  });
}

std::optional<ScalarEpilogue> ScalarEpilogue::take(const Context& context, LayerSpec& spec) {
  if (!is_needed(context, spec)) return std::nullopt;
  return ScalarEpilogue(context, spec);
}

ScalarEpilogue::ScalarEpilogue(const Context& context, LayerSpec& spec)
    : output_(Encoding::of(spec.output)),
      min_(std::max({spec.epilogue.bounds.min, lowest_value(output_.type), -0x1p62})),
      max_(std::min({spec.epilogue.bounds.max, highest_value(output_.type), 0x1p62})),
      wraps_(is_8_bit(spec.input.type)),
      long_sums_(!wraps_ && spec.depth() > deepest_short_sum),
      biases_(spec.filters) {
  if (spec.bias) {
    load_elements(wraps_ ? DataType::int32 : DataType::int64, spec.bias.get(context).bytes.data(),
                  biases_);
  }
  if (output_.quantization && spec.rounding == Rounding::nearest_even) {
    for (int64_t i = 0; i < spec.filters; ++i) multipliers_.push_back(multiplier_of(spec, i));
  } else if (output_.quantization) {
    rescales_ = exact_rescales(context, spec);
  }
  spec.output = {long_sums_ ? DataType::int64 : DataType::int32, spec.output.shape};
  spec.bias = spec.rescales = {};
  spec.epilogue.bounds = {};
}

int64_t ScalarEpilogue::result(int64_t sum, size_t channel) const {
  sum = static_cast<int64_t>(static_cast<uint64_t>(sum) + biases_[channel]);
  if (wraps_) sum = static_cast<int32_t>(sum);
  if (!output_.quantization) return std::clamp<int64_t>(sum, min_, max_);
  const double scaled =
      rescales_.empty() ? rescale(sum, multipliers_[channel]) : rescales_[channel](sum);
  return static_cast<int64_t>(std::clamp(scaled + output_.quantization.zero_point(), min_, max_));
}

void ScalarEpilogue::rescale_to_int16(const int32_t* sums, int16_t* results) const {
  // Adding this rounds to an integer.
  constexpr float rounder = 0x1.8p23F;
  const int32_t zero_point = output_.quantization.zero_point();
  const auto low = static_cast<float>(min_ - zero_point);
  const auto high = static_cast<float>(max_ - zero_point);
  for (size_t i = 0; i < biases_.size(); ++i) {
    auto sum = static_cast<int64_t>(static_cast<uint64_t>(int64_t{sums[i]}) + biases_[i]);
    if (wraps_) sum = static_cast<int32_t>(sum);
    const float steps = std::min(std::max(static_cast<float>(sum) * multipliers_[i], low), high);
    results[i] = static_cast<int16_t>(static_cast<int32_t>(steps + rounder - rounder) + zero_point);
  }
}

void ScalarEpilogue::operator()(const std::byte* sums, int64_t pixels, std::byte* output,
                                int64_t stride) const {
  constexpr size_t chunk = 64;
  std::array<int64_t, chunk> results{};
  const size_t size = size_of(output_.type);
  const auto* words = reinterpret_cast<const int32_t*>(sums);
  const auto* longs = reinterpret_cast<const int64_t*>(sums);
  if (output_.type == DataType::int16 && !multipliers_.empty() && !long_sums_) {
    for (int64_t pixel = 0; pixel < pixels; ++pixel, words += biases_.size(), output += stride)
      rescale_to_int16(words, reinterpret_cast<int16_t*>(output));
    return;
  }
  const auto next_sum = [&] { return long_sums_ ? *longs++ : int64_t{*words++}; };
  for (int64_t pixel = 0; pixel < pixels; ++pixel, output += stride) {
    for (size_t first = 0; first < biases_.size(); first += chunk) {
      const size_t count = std::min(chunk, biases_.size() - first);
      for (size_t i = 0; i < count; ++i) results[i] = result(next_sum(), first + i);
      store_elements(output_.type, std::span<const int64_t>(results.data(), count),
                     output + first * size);
    }
  }
}

}  // namespace ulna::cpu
