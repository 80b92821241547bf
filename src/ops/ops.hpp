#pragma once

#include <functional>
#include <limits>
#include <memory>
#include <span>
#include <string>
#include <variant>
#include <vector>

#include <ulna/tensor.hpp>

#include "ops/attributes.hpp"

// The core operators. Images are channels-last. Axes count from 0 and are never negative. Optional
// inputs come last, and are shown in parentheses. "Encoded" marks an operator whose result may have
// an `Encoding` other than its first input's. Only those and the operators that merely move
// elements (Reshape, View, Concat, Pad, Gather..., Select, Clamp, extrema) take quantised tensors,
// and the movers don't look at quantisation: all their data operands must share one.

namespace ulna::op {

// ---- Products and windows ----
//
// Integer operands have their zero points subtracted, and accumulate in int32 (int64 for 16-bit
// input), to which a bias of that type is added. A quantised result is then rescaled; a plain int32
// or int64 one is the accumulator itself. Weights may be per-channel along the output channels.

/// input [N, spatial..., C], weights [O, window..., C / groups], (bias [O]). Encoded.
struct Conv {
  Window window;
  int64_t groups = 1;
  Bounds bounds{};
  Rounding rounding = Rounding::nearest_even;
};

/// Operands as for `Conv`. Input position `i` and tap `k` add to output position
/// `i * stride + k * dilation - pad_before`. Padding crops, and negative padding extends. Encoded.
struct TransposedConv {
  Window window;
  int64_t groups = 1;
  Bounds bounds{};
  Rounding rounding = Rounding::nearest_even;
};

/// a [..., M, K], b [..., K, N] or transposed [..., N, K], (bias [N]). Batch axes broadcast.
/// Encoded.
struct MatMul {
  bool transposed_b = false;
  Bounds bounds{};
  Rounding rounding = Rounding::nearest_even;
};

/// input [N, spatial..., C]. Padding never wins a maximum. An average divides by the taps that fall
/// on the input, or on the padding within `counted_before` and `counted_after` of it (none if those
/// are empty). Encoded, for averages.
struct Pool {
  PoolKind kind = PoolKind::maximum;
  Window window;
  Shape counted_before{};
  Shape counted_after{};
  Bounds bounds{};
  Rounding rounding = Rounding::nearest_even;
};

/// input [N, H, W, C]. May be quantised, with the same encoding out.
struct Resize {
  ResizeKind kind = ResizeKind::nearest;
  Sampling rows;
  Sampling columns;
  Rounding rounding = Rounding::nearest_even;
};

// ---- Composites that must stay whole to be fast ----

/// softmax(beta * input) along `axis`, or its logarithm. Encoded.
struct Softmax {
  int axis = 0;
  float beta = 1;
  bool log = false;
  Rounding rounding = Rounding::nearest_even;
};

/// input, (scale), (bias): `(x - mean) / sqrt(variance + epsilon) * scale + bias` over `axes`.
/// Unless `centered`, the mean is taken as 0 (RMS norm). Scale and bias broadcast to the input.
struct Normalize {
  Axes axes;
  float epsilon = 0;
  bool centered = true;
};

/// query [B, H, L, D], key [B, G, S, D], value [B, G, S, E], (mask, broadcast to [B, H, L, S]):
/// `softmax(scale * query . key + mask) . value`, as [B, H, L, E]. Head `h` reads group
/// `h / (H / G)`. A tensor flagged `interleaved` has its second and third axes swapped, which is
/// how it leaves or enters a projection.
struct Attention {
  float scale = 1;
  bool interleaved_query = false;
  bool interleaved_key_value = false;
  bool interleaved_output = false;
  /// A row whose softmax is NaN, as when all its scores are minus infinity, has weights of 0.
  bool zero_undefined_rows = false;
  /// A mask entry below this masks its key. It replaces the score instead of adding to it, and the
  /// key's value is left out of the sum if its weight is 0, so that neither need be finite.
  float masked_below = -std::numeric_limits<float>::infinity();
  /// A row whose mask is all minus infinity has weights of 0.
  bool zero_masked_rows = false;

  /// The `masked_below` for a mask that is added. Exporters mask with minus infinity or with the
  /// lowest float, and no bias comes near those.
  static constexpr float additive_mask_limit = -1e38F;
};

/// gates [T, B, 4H] (the input's projection, with biases), recurrent weights [4H, H], hidden
/// [B, H], cell [B, H] -> all hidden states [T, B, H], last hidden, last cell. Gates are ordered
/// input, forget, cell, output, and use sigmoid and tanh. `cell_bounds` limits each new cell state.
struct Lstm {
  bool reverse = false;
  Bounds cell_bounds{};
};

// ---- Element-wise. Operands broadcast as in NumPy ----

struct Unary {
  UnaryKind kind = UnaryKind::abs;
  float alpha = 0;
  float beta = 0;
};

/// Operands have one type. Add, subtract and multiply may be quantised, and are then Encoded.
struct Binary {
  BinaryKind kind = BinaryKind::add;
  Bounds bounds{};
  Rounding rounding = Rounding::nearest_even;
};

/// condition, if true, if false.
struct Select {};

struct Clamp {
  Bounds bounds;
};

/// Converts stored values, as `store_elements` does. Encoded, with no quantisation.
struct Cast {};

/// float32 -> `round(x / scale) + zero_point`, saturated. Ties go to even, or away from zero under
/// `fixed_point`. Encoded.
struct Quantize {
  Rounding rounding = Rounding::nearest_even;
};

/// Quantised -> float32 `scale * (x - zero_point)`.
struct Dequantize {};

/// float32 -> plain uint8, and the float32 scale [] and uint8 zero point [] that it is in. They
/// spread the input's range, widened to hold 0, over every step.
struct DynamicQuantize {};

/// From one per-tensor quantisation to another. Encoded.
struct Rescale {
  Bounds bounds{};
  Rounding rounding = Rounding::nearest_even;
};

/// 8- or 16-bit input, table [256 or 65536] -> `table[x - lowest]`, in the table's encoding.
struct Lookup {};

// ---- Along axes. Reduced axes are kept, with extent 1 ----

/// Encoded, for quantised sums and means.
struct Reduce {
  ReduceKind kind = ReduceKind::sum;
  Axes axes;
  Rounding rounding = Rounding::nearest_even;
};

/// Running sums or products, which include the element itself.
struct Cumulate {
  ReduceKind kind = ReduceKind::sum;
  int axis = 0;
};

/// -> the `count` greatest or least values in order, and their int64 indices. Equal values keep
/// their order, so a count of 1 is the usual arg-max or arg-min.
struct TopK {
  int axis = 0;
  int64_t count = 1;
  bool greatest = true;
};

/// input [..., length, 2], as real and imaginary parts -> its discrete Fourier transform. The
/// inverse divides by the length.
struct Fourier {
  bool inverse = false;
};

// ---- Moving elements ----

/// The same bytes as another shape. Encoded, which relabels the bytes without converting them.
struct Reshape {
  Shape shape;
};

/// Slice, transpose, reverse and broadcast in one. Along output axis `i`, index `j` reads index
/// `starts[i] + j * steps[i]` of input axis `axes[i]`. `axes` is a permutation.
struct View {
  Shape shape;
  Shape axes;
  Shape starts;
  Shape steps;
};

struct Concat {
  int axis = 0;
};

/// input, a one-element fill value. Amounts are not negative.
struct Pad {
  Shape before;
  Shape after;
};

// Indices are int32 or int64. Negative ones count from the end, and any out of range is an error.

/// data, indices -> data's axes before `axis`, indices' axes after `batch_axes`, the rest of data.
struct Gather {
  int axis = 0;
  int batch_axes = 0;
};

/// data, indices of the same rank -> one element for each index, which replaces its own `axis`.
struct GatherElements {
  int axis = 0;
};

/// data, indices [..., depth] -> the slices of data that each tuple of `depth` indices selects.
struct GatherSlices {
  int batch_axes = 0;
};

/// data, indices, updates: the inverse of `GatherElements`.
struct ScatterElements {
  ScatterKind kind = ScatterKind::replace;
  int axis = 0;
};

/// data, indices, updates: the inverse of `GatherSlices`.
struct ScatterSlices {
  ScatterKind kind = ScatterKind::replace;
};

// ---- Results whose size depends on the data: padded with zeros, beside an int64 count [1] ----

/// boolean [N] -> the int64 indices [N] of the true elements, count.
struct FindTrue {};

/// boxes [B, N, 4] as opposite corners, scores [B, C, N], overlap threshold [1], score threshold
/// [1], all float32 -> int64 (batch, class, box) triples [B * C * limit, 3], count. For each batch
/// and class, takes up to `limit` boxes that score above the threshold, best first, skipping any
/// whose intersection over union with a taken one is above the overlap threshold.
struct SuppressOverlaps {
  int64_t limit = 0;
};

// ---- Opaque ----

/// Host code: a user's operator, or a rare one that an importer implements itself.
struct Custom {
  using Function = std::function<void(std::span<const Tensor> in, std::span<const Tensor> out)>;

  std::string name;
  std::vector<TensorInfo> outputs;
  std::shared_ptr<const Function> run;
};

/// What a back end made of some nodes. Only that back end knows what the blob holds.
struct Precompiled {
  std::string name;
  std::vector<TensorInfo> outputs;
  std::shared_ptr<const void> blob;
};

}  // namespace ulna::op

namespace ulna {

using Op = std::variant<op::Conv, op::TransposedConv, op::MatMul, op::Pool, op::Resize, op::Softmax,
                        op::Normalize, op::Attention, op::Lstm, op::Unary, op::Binary, op::Select,
                        op::Clamp, op::Cast, op::Quantize, op::Dequantize, op::DynamicQuantize,
                        op::Rescale, op::Lookup, op::Reduce, op::Cumulate, op::TopK, op::Fourier,
                        op::Reshape, op::View, op::Concat, op::Pad, op::Gather, op::GatherElements,
                        op::GatherSlices, op::ScatterElements, op::ScatterSlices, op::FindTrue,
                        op::SuppressOverlaps, op::Custom, op::Precompiled>;

}  // namespace ulna
