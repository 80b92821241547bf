#include <algorithm>
#include <cmath>
#include <vector>

#include <ulna/backend/ops/blocks.hpp>

#include "base/arithmetic.hpp"
#include "ops/definition.hpp"
#include "ops/support/indices.hpp"
#include "ops/support/scalar.hpp"

namespace ulna::op {
namespace {

/// Checks the three operands from `first` on, and gives the number of rows.
int64_t check_block_matrix(const BlockFormat& format, const Inputs& in, size_t first) {
  check_supported(format.bits == 2 || format.bits == 4 || format.bits == 8,
                  "is not implemented for codes of {} bits", format.bits);
  check_model(format.block > 0 && format.depth >= 0, "rows of {} can't be in blocks of {}",
              format.depth, format.block);
  const ValueInfo& codes = in[first];
  const ValueInfo& scales = in[first + 1];
  const ValueInfo& zero_points = in[first + 2];
  check_type(codes, codes.type == DataType::uint8);
  check_not_quantized(codes);
  check_rank(codes, 3);
  const int64_t rows = codes.shape[0];
  check_shape(codes, {rows, format.blocks(), format.block_bytes()});
  check_type(scales, is_float(scales.type));
  check_shape(scales, {rows, format.blocks()});
  check_type(zero_points, zero_points.type == DataType::float32);
  if (zero_points.shape.rank() > 0) check_shape(zero_points, scales.shape);
  return rows;
}

/// Reads a matrix a row at a time, since the whole of it may be huge.
class BlockRows {
 public:
  BlockRows(const Context& context, const BlockFormat& format, Tensors operands)
      : context_(context),
        format_(format),
        operands_(operands),
        scales_(context.workspace<double>(format.blocks())),
        zero_points_(context.workspace<double>(format.blocks())),
        row_(context.workspace<double>(format.depth)) {}

  /// It lasts until the next call.
  std::span<double> operator[](int64_t row) {
    const int64_t first = row * format_.blocks();
    load(context_, operands_[1], first, std::span(scales_));
    if (operands_[2].shape().rank() > 0) {
      load(context_, operands_[2], first, std::span(zero_points_));
    } else {
      std::ranges::fill(zero_points_, operands_[2].values<float>()[0]);
    }
    const int bits = format_.bits;
    const uint8_t* codes = operands_[0].values<uint8_t>().data() + first * format_.block_bytes();
    for (int64_t block = 0; block < format_.blocks(); ++block, codes += format_.block_bytes()) {
      const int64_t start = block * format_.block;
      for (int64_t i = 0; i < std::min(format_.block, format_.depth - start); ++i) {
        const int code = codes[i * bits / 8] >> (i * bits % 8) & ((1 << bits) - 1);
        row_[start + i] = (code - zero_points_[block]) * scales_[block];
      }
    }
    return row_;
  }

 private:
  const Context& context_;
  BlockFormat format_;
  Tensors operands_;
  std::vector<double> scales_;
  std::vector<double> zero_points_;
  std::vector<double> row_;
};

}  // namespace

Results infer(const DequantizeBlocks& op, const Inputs& in) {
  in.expect(3, 4);
  Extents shape{check_block_matrix(op.format, in, 0)};
  if (in.size() > 3) {
    check_model(in[3].type == DataType::int32 || in[3].type == DataType::int64,
                "indices {} should be int32 or int64", in[3]);
    shape = in[3].shape;
  }
  shape.push_back(op.format.depth);
  return {{in[1].type, shape}};
}

void evaluate(const Context& context, const DequantizeBlocks& op, Tensors in, Tensors out) {
  BlockRows matrix(context, op.format, in);
  const int64_t rows = in[0].shape()[0];
  for (int64_t i = 0; i * op.format.depth < count_of(out[0]); ++i) {
    int64_t row = i;
    if (in.size() > 3) load(context, in[3], i, std::span(&row, 1));
    store(context, out[0], i * op.format.depth, matrix[checked_index(row, rows)]);
  }
}

Results infer(const BlockMatMul& op, const Inputs& in) {
  in.expect(4, 5);
  const int64_t columns = check_block_matrix(op.format, in, 1);
  Extents shape = in[0].shape;
  check_model(shape.rank() > 0 && shape.back() == op.format.depth, "{} should end in {}", shape,
              op.format.depth);
  check_same_type(in[0], in[2]);
  if (in.size() > 4) {
    check_same_type(in[0], in[4]);
    check_shape(in[4], {columns});
  }
  check_model(op.precision <= InputPrecision::int8_blocks || op.format.blocks() <= 1,
              "its input is quantised by rows, but its weights have {} blocks to a row",
              op.format.blocks());
  check_bounds(op.bounds, in[0].type);
  shape[shape.rank() - 1] = columns;
  return {{in[0].type, shape}};
}

void evaluate(const Context& context, const BlockMatMul& op, Tensors in, Tensors out) {
  if (count_of(out[0]) == 0) return;
  const int64_t depth = op.format.depth;
  const int64_t columns = out[0].shape().back();
  const int64_t rows = count_of(out[0]) / columns;
  std::vector<double> input = load_all<double>(context, in[0]);
  for (int64_t row = 0; op.precision != InputPrecision::floats && row < rows; ++row) {
    context.check_cancelled();
    for (int64_t block = 0; block < op.format.blocks(); ++block) {
      const int64_t first = block * op.format.block;
      round_to_int8({&input[row * depth + first],
                     static_cast<size_t>(std::min(op.format.block, depth - first))},
                    op.precision == InputPrecision::asymmetric_int8_rows);
    }
  }

  BlockRows matrix(context, op.format, in.subspan(1));
  std::vector<double> sums = context.workspace<double>(out[0].size());
  for (int64_t column = 0; column < columns; ++column) {
    double bias = 0;
    if (in.size() > 4) load(context, in[4], column, std::span(&bias, 1));
    const double* weights = matrix[column].data();
    for (int64_t row = 0; row < rows; ++row) {
      sums[row * columns + column] = dot(input.data() + row * depth, weights, depth) + bias;
    }
  }
  store_all(context, out[0], sums);
}

int64_t multiply_adds(const BlockMatMul& op, const Inputs& /*in*/, const Shape& output) {
  return checked_mul(output.elements(), op.format.depth);
}

Family blocks_family() {
  return family_of<DequantizeBlocks, BlockMatMul>();
}

}  // namespace ulna::op
