#include <optional>

#include "graph/block_matrix.hpp"
#include "graph/fold.hpp"
#include "passes/rewrites.hpp"

namespace ulna::passes {
namespace {

Term input_of(Editor& editor, const Node& node, size_t index) {
  return index < node.inputs.size() ? Term(editor, node.inputs[index]) : Term();
}

/// The matrix whose operands start at input `first`.
BlockMatrix matrix_of(Editor& editor, const Node& node, op::BlockFormat format, size_t first) {
  return {format, input_of(editor, node, first), input_of(editor, node, first + 1),
          input_of(editor, node, first + 2)};
}

bool is_constant(const BlockMatrix& matrix) {
  return matrix.codes.is_constant() && matrix.scales.is_constant() &&
         matrix.zero_points.is_constant();
}

Term dequantize_by_parts(const BlockMatrix& matrix, Term indices) {
  const auto rows = [&](Term all) { return indices ? all.gather(0, indices) : all; };
  const auto spread = [&](Term all) { return all.rank() == 0 ? all : rows(all).unsqueeze(-1); };
  const auto& [bits, block, depth] = matrix.format;
  const Term steps = unpack_fields(rows(matrix.codes), bits).slice(-1, 0, block);
  const Term scales = spread(matrix.scales).widen();
  const Term blocks =
      (steps.cast(scales.type()) - spread(matrix.zero_points).cast(scales.type())) * scales;
  Extents shape = indices ? indices.shape() : Extents{matrix.codes.extent(0)};
  shape.push_back(matrix.format.blocks() * block);
  return blocks.reshape(shape).slice(-1, 0, depth).cast(matrix.scales.type());
}

/// Whether the codes, less their zero point, are all values of int8.
bool centers_to_int8(Editor& editor, const BlockMatrix& matrix) {
  return editor.scalar_of(matrix.zero_points) == 1 << (matrix.format.bits - 1);
}

Term multiply_by_parts(Editor& editor, const op::BlockMatMul& op, const BlockMatrix& matrix, Term x,
                       Term bias) {
  const bool rounds = op.precision >= op::InputPrecision::int8_rows;
  if (!rounds || x.type() != DataType::float32 || !centers_to_int8(editor, matrix)) {
    return x.apply(op::MatMul{true, op.bounds}, {matrix.dequantize(), bias});
  }
  BlockMatrix unscaled = matrix;
  unscaled.scales = matrix.scales.filled(matrix.scales.shape(), 1);
  const Term sums = multiply_rounded_rows(x, unscaled.dequantize().cast(DataType::int8),
                                          op.precision == op::InputPrecision::asymmetric_int8_rows);
  return (sums * matrix.scales.flatten() + bias).clamp(op.bounds);
}

}  // namespace

Replacement ExpandBlocks::operator()(Editor& editor, const Node& node) const {
  if (const auto* op = node.as<op::DequantizeBlocks>()) {
    const BlockMatrix matrix = matrix_of(editor, node, op->format, 0);
    if (keeps_constants && is_constant(matrix)) return {};
    return dequantize_by_parts(matrix, input_of(editor, node, 3));
  }
  const auto* op = node.as<op::BlockMatMul>();
  if (!op) return {};
  const BlockMatrix matrix = matrix_of(editor, node, op->format, 1);
  if (keeps_constants && is_constant(matrix)) return {};
  const Term x = input_of(editor, node, 0);
  const Term rows = x.reshape({x.shape().elements(0, x.rank() - 1), op->format.depth});
  return multiply_by_parts(editor, *op, matrix, rows, input_of(editor, node, 4))
      .reshape(editor.shape(node.outputs[0]));
}

Replacement multiply_by_blocks(Editor& editor, const Node& node) {
  const auto* op = node.as<op::MatMul>();
  if (!op || (node.inputs.size() > 2 && !editor.is_constant(node.inputs[2]))) return {};
  const auto matrix = BlockMatrix::behind(input_of(editor, node, 1), op->transposed_b ? 1 : 0);
  if (!matrix) return {};
  return matrix->multiply(input_of(editor, node, 0), op::InputPrecision::floats,
                          input_of(editor, node, 2), op->bounds);
}

Replacement gather_before_widening(Editor& editor, const Node& node) {
  const auto* op = node.as<op::Gather>();
  if (!op || op->axis != 0 || !editor.is_constant(node.inputs[0]) ||
      !has_narrow_source(editor[node.inputs[0]]))
    return {};
  const Term table = input_of(editor, node, 0);
  const Term indices = input_of(editor, node, 1);
  if (std::optional<BlockMatrix> matrix = BlockMatrix::behind(table, 1)) {
    matrix->scales = matrix->scales.widen();
    return matrix->dequantize(indices).cast(table.type());
  }
  const MatrixSource source(editor[table]);
  if (!source.is_half() || source.transposed || source.value.info.type == table.type()) return {};
  return table.constant(source.value.info, source.value.constant)
      .gather(0, indices)
      .cast(table.type());
}

}  // namespace ulna::passes
