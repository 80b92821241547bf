#include <array>
#include <utility>

#include "graph/block_matrix.hpp"
#include "tests/backends/table/cases.hpp"

// Products and gathers whose weights keep their width.

namespace ulna::test {
namespace {

using op::InputPrecision;

Term constant_of(Draw& draw, const Shape& shape, DataType type = DataType::float32) {
  return {draw, draw.weights(shape, {type})};
}

/// Scales and zero points come in each form that is packed differently.
BlockMatrix any_matrix(Draw& draw, int64_t rows, const op::BlockFormat& format) {
  using enum DataType;
  const Shape blocks{rows, format.blocks()};
  const int codes = 1 << format.bits;
  const Term scales = constant_of(draw, blocks, draw.one_of({float32, float16, bfloat16})).widen();
  const Term whole = constant_of(draw, blocks, uint8).apply(BinaryKind::bitwise_and, codes - 1);
  const Term zero_points = draw.one_of({scales.scalar(codes / 2), scales.scalar(3),
                                        whole.cast(float32), constant_of(draw, blocks) + codes / 2,
                                        constant_of(draw, blocks, float16).widen()});
  return {format, constant_of(draw, {rows, format.blocks(), format.block_bytes()}, uint8),
          scales * draw.one_of({1.0, 0x1p-16}), zero_points};
}

op::BlockFormat any_format(Draw& draw) {
  const int64_t block = draw.one_of({16, 32, 32, 32, 64, 128, 1024, 7, 40});
  return {draw.one_of({2, 4, 4, 8, 8}), block,
          draw.chance() ? block * draw.between(1, 3) : draw.between(1, 200)};
}

Term any_rows(Draw& draw, int64_t depth) {
  const int64_t rows =
      draw.one_of({1, 1, 2, 3, 4, 5, 7, 9, 12, 29}) + (draw.chance(0.04) ? 200 : 0);
  if (rows == 1 && draw.chance()) return {draw, draw.floats({depth})};
  return {draw, draw.floats(draw.chance(0.8) ? Shape{rows, depth} : Shape{2, rows, depth})};
}

Term any_bias(Draw& draw, int64_t columns) {
  return draw.chance() ? constant_of(draw, {columns}) * 0x1p-8 : Term();
}

Term perhaps_normalized(Draw& draw, Term x) {
  if (draw.chance(0.3) || x.extent(-1) < 8) return x;
  const op::Normalize op{Axes::only(x.axis(-1)), 1e-5F, draw.chance()};
  const Term scale = draw.chance(0.8) ? constant_of(draw, {x.extent(-1)}) : Term();
  return x.apply(op, {scale, scale ? any_bias(draw, x.extent(-1)) : Term()});
}

Term with_any_epilogue(Draw& draw, Term y) {
  if (draw.chance()) {
    const int64_t missing = draw.chance(0.2) ? draw.between(0, y.extent(-1) - 1) : 0;
    Shape shape = y.shape();
    shape[y.axis(-1)] -= missing;
    y = y + y.with(draw.floats(shape)).pad(-1, 0, missing);
  }
  if (draw.chance(0.2)) y = y.clamp({.min = -0.5});
  return draw.chance(0.2) ? y.apply(op::Unary{UnaryKind::leaky_relu, 0.1F}) : y;
}

/// By 16-bit or 32-bit floats, stored either way round.
Term multiply_floats(Draw& draw, Term x, int64_t columns, DataType type) {
  const bool transposed = draw.chance();
  const bool turned = draw.chance();
  const int64_t depth = x.extent(-1);
  const Shape shape = transposed != turned ? Shape{columns, depth} : Shape{depth, columns};
  const Term stored = constant_of(draw, shape, type).widen();
  return x.apply(op::MatMul{transposed},
                 {turned ? stored.transpose({1, 0}) : stored, any_bias(draw, columns)});
}

ValueId blocks(Draw& draw, InputPrecision precision) {
  op::BlockFormat format = any_format(draw);
  if (precision >= InputPrecision::int8_rows) format.block = format.depth;
  const int64_t columns = draw.channels();
  Term x = any_rows(draw, format.depth);
  // Last bits that differ in a normalisation could round to other integers.
  if (precision == InputPrecision::floats) x = perhaps_normalized(draw, x);
  const BlockMatrix matrix = any_matrix(draw, columns, format);
  return with_any_epilogue(draw, matrix.multiply(x, precision, any_bias(draw, columns)));
}

ValueId float_blocks(Draw& draw) {
  return blocks(draw, InputPrecision::floats);
}

ValueId int8_blocks(Draw& draw) {
  return blocks(draw, InputPrecision::int8_blocks);
}

ValueId int8_rows(Draw& draw) {
  return blocks(draw,
                draw.one_of({InputPrecision::int8_rows, InputPrecision::asymmetric_int8_rows}));
}

ValueId half_weights(Draw& draw) {
  const Term x = perhaps_normalized(draw, any_rows(draw, draw.between(64, 350)));
  const DataType type = draw.one_of({DataType::float16, DataType::bfloat16});
  return with_any_epilogue(
      draw, multiply_floats(draw, x.rank() == 1 ? x.unsqueeze(0) : x, 64 + draw.channels(), type));
}

ValueId gated(Draw& draw) {
  const op::BlockFormat format = any_format(draw);
  const int64_t columns = draw.chance() ? 16 * draw.between(1, 12) : draw.channels();
  const DataType type =
      draw.one_of({DataType::uint8, DataType::uint8, DataType::float16, DataType::float32});
  const bool rounds = type == DataType::uint8 && draw.chance();
  Term x = any_rows(draw, format.depth);
  if (x.rank() == 1) x = x.unsqueeze(0);
  if (!rounds) x = perhaps_normalized(draw, x);
  const auto product = [&](int64_t count) {
    if (type != DataType::uint8) return multiply_floats(draw, x, count, type);
    const auto precision = rounds ? InputPrecision::int8_blocks : InputPrecision::floats;
    BlockMatrix matrix = any_matrix(draw, count, format);
    matrix.scales = matrix.scales / (4 << format.bits);
    return matrix.multiply(x, precision, any_bias(draw, count));
  };

  std::array<Term, 2> sides;
  const Term both = draw.chance() ? product(2 * columns) : Term();
  for (int i = 0; i < 2; ++i)
    sides[i] = both ? both.slice(-1, i * columns, columns) : product(columns);
  if (draw.chance()) std::swap(sides[0], sides[1]);
  const Term gate =
      sides[0].apply(draw.one_of({UnaryKind::swish, UnaryKind::gelu, UnaryKind::gelu_tanh}));
  return draw.chance() ? gate * sides[1] : sides[1] * gate;
}

ValueId tied_table(Draw& draw) {
  // Random integers run from -128 to 127.
  const int64_t rows = draw.between(128, 150);
  const Term indices(draw, draw.input({draw.one_of({DataType::int32, DataType::int64}),
                                       {draw.between(1, 2), draw.between(1, 9)}}));
  if (draw.chance()) {
    const BlockMatrix table = any_matrix(draw, rows, any_format(draw));
    return table.multiply(table.dequantize(indices), InputPrecision::floats);
  }
  const Term table = constant_of(draw, {rows, draw.between(32, 50)}, DataType::float16);
  return table.gather(0, indices).widen().apply(op::MatMul{true}, {table.widen()});
}

constexpr std::array cases{
    Case{"float_blocks", 60, float_blocks},
    Case{"int8_blocks", 100, int8_blocks},
    Case{"int8_rows", 40, int8_rows},
    Case{"half_weights", 24, half_weights},
    Case{"gated", 50, gated},
    Case{"tied_table", 16, tied_table},
};

}  // namespace

std::span<const Case> strip_cases() {
  return cases;
}

}  // namespace ulna::test
