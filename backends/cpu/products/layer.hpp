#pragma once

#include <algorithm>
#include <array>
#include <atomic>
#include <functional>
#include <memory>
#include <string>
#include <vector>

#include <ulna/backend/epilogue.hpp>

#include "backends/cpu/workloads/map.hpp"

// Convolutions and matrix products are all layers: objects that can compute any region of their
// output. How regions are shared between threads and caches is decided elsewhere.

namespace ulna::cpu {

/// A window along one spatial axis.
struct Slide {
  int64_t input = 1;
  int64_t output = 1;
  int64_t size = 1;
  int64_t stride = 1;
  int64_t dilation = 1;
  /// Before the input. Negative padding skips some of it.
  int64_t padding = 0;

  /// The input index under the first tap for output `index`.
  int64_t origin(int64_t index) const { return index * stride - padding; }
  /// How much of the padded input `count` neighbouring outputs cover.
  int64_t reach(int64_t count) const { return (count - 1) * stride + (size - 1) * dilation + 1; }
  /// Whether each output reads one input, and no padding.
  bool picks() const { return size == 1 && padding == 0 && reach(output) <= input; }
};

/// A product's second operand.
struct Weights {
  TensorInfo info;
  /// Not set if a run computes them.
  Constant constant{};

  static Weights of(const TensorView& tensor) { return {tensor.info(), tensor.lazy_constant()}; }
};

/// Constant weights, which stay in memory from their first reading on. A layer may have to judge
/// them, pack them and sum them, and each of those could otherwise fold them again.
class HeldWeights : public Weights {
 public:
  HeldWeights(const Weights& weights) : Weights(weights) {}  // NOLINT(google-explicit-constructor)

  const std::byte* read(const Context& context) const {
    if (!held_.owner) held_ = constant.get(context);
    return held_.bytes.data();
  }

 private:
  mutable Buffer held_;
};

/// Which inputs of a step hold what its layer gets only in a run, or 0 for one that is absent.
struct DynamicOperands {
  int weights = 0;
  int bias = 0;
  /// One, or one for each channel. With these, int32 sums become `sum * scales + addends`.
  int scales = 0;
  int addends = 0;
  /// Single numbers, by which the bias and the scales are first multiplied.
  int bias_factor = 0;
  int scale_factor = 0;
  /// If set, they first turn the node's weights and bias into those of a layer with other filters.
  std::function<void(const std::byte* from, std::byte* to)> refilter_weights{};
  std::function<void(const std::byte* from, std::byte* to)> refilter_bias{};

  explicit operator bool() const { return weights > 0 || bias > 0 || scales > 0; }
  bool contains(int input) const {
    return std::ranges::count(std::array{weights, bias, scales, addends, bias_factor, scale_factor},
                              input) > 0;
  }
};

/// An element-wise kernel that follows a layer. See tail.hpp.
struct TailStage {
  Mapping mapping;
  /// Which of its operands is the residual, if either is. The other is the result so far.
  std::optional<int> residual_place{};

  bool adds_residual() const { return residual_place.has_value(); }
};

/// What floats may be rounded to before they are multiplied.
enum class Precision : uint8_t { float32, bfloat16, float16 };

/// Longer sums of float16 would lose too many of their small terms, and are taken in pieces.
inline constexpr int64_t deepest_float16_sum = 192;

struct LayerSpec {
  int64_t images = 1;
  Slide rows{};
  Slide columns{};
  int64_t channels = 0;
  int64_t filters = 0;
  int64_t groups = 1;

  TensorInfo input{};
  TensorInfo output{};
  /// [filters, rows, columns, channels / groups], or the transpose if `filters_last`. Weights that
  /// are not constant are packed by the step, for each run.
  Weights weights{};
  bool filters_last = false;
  /// Set if float weights are filled out with zeros, at the taps for which it says false.
  std::function<bool(int64_t filter, int64_t tap)> has_tap{};
  Constant bias{};

  Epilogue epilogue{};
  Rounding rounding = Rounding::nearest_even;
  /// Set if the convolution states its rescales. `rounding` is then `fixed_point`.
  Constant rescales{};
  bool is_matrix_product = false;

  DynamicOperands dynamic{};
  /// Element-wise work on the input, and on the results. See head.hpp and tail.hpp.
  MapStages head{};
  std::vector<TailStage> tail{};
  /// With `float16`, the input and the output may have that type too.
  Precision precision = Precision::float32;
  /// Whether `suits_byte_pairs` has been asked, and agreed.
  bool in_byte_pairs = false;

  /// The products in each sum.
  int64_t depth() const { return rows.size * columns.size * (channels / groups); }
  int64_t pixels() const { return rows.output * columns.output; }
  bool has_residual() const {
    return epilogue.residual_channels > 0 || std::ranges::any_of(tail, &TailStage::adds_residual);
  }
  bool takes_strided_input() const;
  /// Whether each output pixel reads only the input pixel in the same place.
  bool pointwise() const {
    return rows.picks() && columns.picks() && rows.input == rows.output &&
           columns.input == columns.output;
  }
};

/// The entries in an array with one for each channel, from which kernels load whole vectors.
inline int64_t table_length(const LayerSpec& spec) {
  return round_up(spec.filters, 16) + 16;
}

/// Lines of pixels. They may be a ring that holds only the latest few.
struct Image {
  std::byte* data = nullptr;
  int64_t pixel_stride = 0;
  int64_t line_stride = 0;
  /// Zero if every line is there.
  int64_t ring = 0;

  std::byte* at(int64_t line, int64_t column) const {
    return data + (ring == 0 ? line : line % ring) * line_stride + column * pixel_stride;
  }
  /// How many lines from `line` on lie in order.
  int64_t straight(int64_t line) const { return ring == 0 ? INT64_MAX : ring - line % ring; }
};

/// A layer's `DynamicOperands`, laid out for its kernels. Any may be null.
struct DynamicTables {
  const std::byte* weights = nullptr;
  /// It stands in for the layer's own `bias`.
  const std::byte* bias = nullptr;
  kernels::DynamicEpilogueParams scaling{};
  /// For a layer to set if any of its floats overflow.
  std::atomic<bool>* overflowed = nullptr;
};

struct LayerOperands {
  Image input;
  Image output;
  Image residual;
  DynamicTables dynamic{};
  /// The other operands of its `head`, for the whole batch, and which image of that this is.
  std::span<const TensorHandle* const> head{};
  int64_t image = 0;
};

struct Range {
  int64_t first = 0;
  int64_t count = 0;

  int64_t end() const { return first + count; }
};

/// Whole lines of the output, or part of one line. A layer splits its channels into `parts`.
struct Region {
  Range lines;
  Range columns;
  Range parts;
  /// Whether the last call with this scratch memory was for the same pixels.
  bool repeats_pixels = false;
};

/// What a layer tells those who schedule it.
struct LayerCosts {
  /// For one image on one thread, roughly.
  double cycles = 0;
  int64_t weight_bytes = 0;
  int64_t parts = 1;
  /// The pixels in a region that suits the caches.
  int64_t pixels = 1;
  /// Regions start at multiples of these.
  int64_t line_grain = 1;
  int64_t column_grain = 1;
};

class Layer {
 public:
  explicit Layer(LayerSpec spec) : spec_(std::move(spec)) {}
  virtual ~Layer() = default;

  const LayerSpec& spec() const { return spec_; }
  virtual std::string name() const = 0;
  virtual LayerCosts costs() const = 0;
  /// With an entry for each channel, or null. A run may add its own bias to this.
  virtual const std::byte* bias() const { return nullptr; }
  virtual Range channels_of(Range /*parts*/) const { return {0, spec_.filters}; }

  /// For regions up to this size.
  virtual uint64_t scratch_bytes(int64_t lines, int64_t columns) const = 0;
  virtual void compute(const LayerOperands& operands, const Region& region,
                       std::byte* scratch) const = 0;
  /// The same, and tells `operands` of any overflow if it asks.
  void run(const LayerOperands& operands, const Region& region, std::byte* scratch) const;

  /// For weights that are not constant: lays out those of one part, within `weight_bytes` at `to`.
  virtual void pack(int64_t /*part*/, const std::byte* /*weights*/, std::byte* /*to*/) const {}

 protected:
  /// For the pixels from (`line`, `column`) on, and the given `channels`.
  kernels::Results results(const LayerOperands& operands, int64_t line, int64_t column,
                           Range channels) const;

  LayerSpec spec_;
  int64_t output_bytes_ = static_cast<int64_t>(size_of(spec_.output.type));
};

using LayerPointer = std::unique_ptr<Layer>;

/// The fastest kind of layer for `spec`.
LayerPointer make_layer(const Context& context, LayerSpec spec, const Target& target);

/// How `dots` stages the input of `spec`. The zero point has the bits that a unit holds for it.
kernels::ByteEncoding staged_encoding(const LayerSpec& spec, const kernels::DotKernels& dots);

/// The zero point that a filter's 8-bit weights have as signed bytes.
inline int32_t signed_zero_point(const TensorInfo& weights, int64_t filter) {
  return weights.quantization.zero_point(filter) - (weights.type == DataType::uint8 ? 128 : 0);
}
/// Whether that is 0 for every filter.
bool is_symmetric(const TensorInfo& weights);
/// Whether it is -128 for any.
bool has_lowest_zero_point(const TensorInfo& weights);

/// The kind of unit for `spec`, from among `set`.
const kernels::DotKernels& dots_for(const LayerSpec& spec, const kernels::Kernels& set);

// The kinds of layer that `make_layer` chooses among, beside `GemmLayer`.

/// Whether each filter reads only its own channel, in a way that the depthwise kernels cover.
bool is_depthwise(const LayerSpec& spec);

/// The channels must fill a block of `set`. The input's pixels must be dense, if they are bytes.
LayerPointer make_depthwise(const Context& context, const LayerSpec& spec,
                            const kernels::Kernels& set);

/// Whether the channels and the filters are both in groups of four.
bool is_in_fours(const LayerSpec& spec);

/// For such a layer, on the depthwise kernels. Null if the processor has none for it.
LayerPointer make_quads(const Context& context, const LayerSpec& spec, const Target& target);

/// For a depthwise layer that `kernels::NineTaps` covers. Otherwise null.
LayerPointer make_nine_taps(const Context& context, const LayerSpec& spec, const Target& target);

/// For a convolution whose filters would leave most of each vector idle: a layer that computes
/// neighbouring pixels as more channels of one. Null if that wouldn't pay.
LayerPointer make_few_filters(const Context& context, const LayerSpec& spec, const Target& target);

/// Whether `spec` is a 3 by 3 convolution for which a quarter of the multiplies is worth the
/// transforms and four times the weights.
bool suits_winograd(const Context& context, const LayerSpec& spec, const Target& target);

LayerPointer make_winograd(const Context& context, const LayerSpec& spec, const Target& target);

}  // namespace ulna::cpu
