#include "graph/block_matrix.hpp"

#include <algorithm>
#include <cfloat>
#include <vector>

#include "base/fail.hpp"
#include "graph/constant_cache.hpp"
#include "graph/fold.hpp"

namespace ulna {
namespace {

/// The codes that are `offset` more than the elements of a matrix, along whose `axis` blocks run.
Constant packed_codes(const Value& integers, int axis, const op::BlockFormat& format, int offset) {
  const int64_t rows = integers.info.shape[1 - axis];
  const int64_t row_bytes = format.blocks() * format.block_bytes();
  const auto fill = [=, source = integers.constant](const Context& context, auto memory) {
    const Buffer stored = source.get(context);
    std::ranges::fill(memory, std::byte{0});
    // A file's columns are read a cache line of them at a time.
    const int64_t together = axis == 0 ? 64 : 1;
    const int64_t spacing = axis == 0 ? rows : 1;
    const int64_t bits = format.bits;
    for (int64_t first = 0; first < rows; first += together) {
      context.check_cancelled();
      for (int64_t top = 0, at = 0; top < format.depth; top += format.block) {
        const int64_t count = std::min(format.block, format.depth - top);
        for (int64_t row = first; row < std::min(first + together, rows); ++row) {
          const uint8_t* from =
              stored.as<uint8_t>() + (axis == 0 ? top * rows + row : row * format.depth + top);
          std::byte* to = &memory[row * row_bytes + at];
          for (uint64_t i = 0; i < count; ++i) {
            const int code = (from[i * spacing] + offset) & ((1 << bits) - 1);
            to[i * bits / 8] |= static_cast<std::byte>(code << (i * bits % 8));
          }
        }
        at += format.block_bytes();
      }
    }
  };
  const Key key = integers.constant.key().with("codes", integers.info.shape, axis, format.bits,
                                               format.block, offset);
  return Constant::derived(key, rows * row_bytes, fill);
}

/// 4 for 8-bit integers that were unpacked from no more than that, and otherwise 8.
int bits_of(const Context& context, const Value& integers) {
  if (integers.constant.is_stored()) return 8;
  const int offset = integers.info.type == DataType::int8 ? 8 : 0;
  return recall_fact(context, integers.constant.key().with("bits", offset), [&] {
    const auto fits = [&](std::byte x) { return ((std::to_integer<int>(x) + offset) & 0xF0) == 0; };
    return std::ranges::all_of(integers.constant.get(context).bytes, fits) ? 4 : 8;
  });
}

}  // namespace

BlockMatrix BlockMatrix::of_integers(Term integers, Layout layout, Term scales, Term zero_points) {
  const int64_t rows = integers.extent(1 - layout.axis);
  const int64_t depth = integers.extent(layout.axis);
  const op::BlockFormat format{layout.bits, std::min(layout.block, std::max<int64_t>(depth, 1)),
                               depth};
  const int offset = integers.type() == DataType::int8 ? 1 << (layout.bits - 1) : 0;
  const auto by_rows = [&](Term values) {
    if (layout.axis == 1) return values.broadcast({rows, format.blocks()});
    return values.broadcast({format.blocks(), rows}).transpose({1, 0});
  };

  Term offsets = scales.with(scales.builder().scalar({}, offset));
  if (zero_points) {
    offsets = zero_points.cast(DataType::float32) + offset;
    offsets = offsets.elements() == 1 ? offsets.reshape({}) : by_rows(offsets);
  }
  const Constant codes = packed_codes(integers.builder()[integers], layout.axis, format, offset);
  return {
      format,
      integers.constant({DataType::uint8, {rows, format.blocks(), format.block_bytes()}}, codes),
      by_rows(scales), offsets};
}

std::optional<BlockMatrix> BlockMatrix::of_quantized(Term integers, int axis) {
  const Quantization& quantization = integers.quantization();
  if (quantization.per_channel() && quantization.axis() == axis) return std::nullopt;
  const auto along_rows = [&](auto values) {
    return integers.constant(Tensor::borrow({std::ssize(values)}, values)).along(1 - axis, 2);
  };
  std::span<const int32_t> zero_points = quantization.zero_points();
  if (std::ranges::count(zero_points, zero_points[0]) == std::ssize(zero_points)) {
    zero_points = zero_points.first(1);
  }
  const int bits = bits_of(integers.context(), integers.builder()[integers]);
  return of_integers(integers, {bits, std::max<int64_t>(integers.extent(axis), 1), axis},
                     along_rows(quantization.scales()), along_rows(zero_points));
}

std::optional<BlockMatrix> BlockMatrix::behind(Term floats, int axis) {
  // Kernels would pad shorter blocks to this.
  constexpr int64_t shortest_block = 16;
  if (!floats.is_constant()) return std::nullopt;
  const Value& matrix = floats.builder()[floats];
  if (!has_narrow_source(matrix) || floats.extent(axis) < shortest_block) return std::nullopt;
  const MatrixSource source(matrix);
  if (source.transposed) axis = 1 - axis;
  const auto term = [&](const Value& value) { return floats.constant(value.info, value.constant); };
  if (const Fold* fold = source.fold_of<op::Dequantize>()) {
    return of_quantized(term(fold->inputs[0]), axis);
  }
  const Fold* fold = source.fold_of<op::DequantizeBlocks>();
  if (!fold || fold->inputs.size() > 3 || axis != 1) return std::nullopt;
  const op::BlockFormat& format = fold->op.as<op::DequantizeBlocks>()->format;
  if (format.block < shortest_block) return std::nullopt;
  return BlockMatrix{format, term(fold->inputs[0]), term(fold->inputs[1]), term(fold->inputs[2])};
}

Term BlockMatrix::dequantize(Term indices) const {
  return codes.apply(op::DequantizeBlocks{format}, {scales, zero_points, indices});
}

Term BlockMatrix::multiply(Term x, op::InputPrecision precision, Term bias, Bounds bounds) const {
  return x.apply(op::BlockMatMul{format, precision, bounds},
                 {codes, scales.cast(x.type()), zero_points, bias});
}

Term unpack_fields(Term bytes, int bits) {
  if (bits == 8) return bytes;
  check_model(bytes.type() == DataType::uint8, "packed values should be uint8, not {}",
              bytes.type());
  std::vector<double> shifts;
  for (int shift = 0; shift < 8; shift += bits) shifts.push_back(shift);
  Extents shape = bytes.shape();
  shape[bytes.axis(-1)] *= std::ssize(shifts);
  return bytes.unsqueeze(-1)
      .apply(BinaryKind::shift_right, bytes.constant({std::ssize(shifts)}, shifts))
      .apply(BinaryKind::bitwise_and, (1 << bits) - 1)
      .reshape(shape);
}

Term multiply_rounded_rows(Term x, Term weights, bool asymmetric) {
  const auto extreme = [](Term of, ReduceKind kind) { return of.reduce(kind, Axes::only(1)); };
  Term scales;
  Term zero_points;
  if (asymmetric) {
    const Term least = extreme(x, ReduceKind::minimum).clamp({.max = 0});
    const Term greatest = extreme(x, ReduceKind::maximum).clamp({.min = 0});
    scales = ((greatest - least) / 255).clamp({.min = FLT_MIN});
    zero_points = INT8_MIN - (least / scales).apply(UnaryKind::round);
  } else {
    scales = (extreme(x.apply(UnaryKind::abs), ReduceKind::maximum) / 127).clamp({.min = FLT_MIN});
  }

  const int64_t depth = weights.extent(1);
  const auto product = [&](Term left) {
    constexpr int64_t longest_int32_sum = INT32_MAX / (128 * 128);
    Term sums;
    for (int64_t first = 0; first == 0 || first < depth; first += longest_int32_sum) {
      const int64_t count = std::min(longest_int32_sum, depth - first);
      const Term part = left.slice(1, first, count)
                            .apply(op::MatMul{.transposed_b = true},
                                   {weights.slice(1, first, count)}, Encoding{DataType::int32});
      sums = sums + part.cast(DataType::float32);
    }
    return sums;
  };
  const Term steps = x / scales + zero_points;
  Term y = product(steps.apply(op::Quantize{}, {}, Encoding{DataType::int8, {1, 0}}));
  if (asymmetric) y = y - zero_points * product(weights.filled({1, depth}, 1));
  return y * scales;
}

}  // namespace ulna
