#include "graph/fold.hpp"

#include <utility>

#include <ulna/backend/elements.hpp>

#include "graph/constant_cache.hpp"
#include "memory/allocation.hpp"

namespace ulna {
namespace {

bool swaps_axes(const Fold& fold) {
  const op::View& view = *fold.op.as<op::View>();
  const Shape& input = fold.inputs[0].info.shape;
  return view.axes == Shape{1, 0} && view.steps == Shape{1, 1} &&
         view.shape == Shape{input[1], input[0]};
}

}  // namespace

Key Fold::key() const {
  Key key = op.key();
  for (const Value& input : inputs) key = key.with(input.constant.key(), input.info);
  return key;
}

void Fold::run(const Context& context, size_t wanted, std::span<std::byte> memory) const {
  std::vector<Tensor> operands(inputs.size());
  for (size_t i = 0; i < inputs.size(); ++i) {
    operands[i] = inputs[i].tensor(context);
    if (ConstantCache* cache = context.constant_cache()) cache->hold(operands[i]);
  }
  std::vector<Tensor> results(outputs.size());
  for (size_t i = 0; i < outputs.size(); ++i) {
    results[i] =
        i == wanted ? Tensor::borrow(outputs[i], memory) : zeroed_tensor(context, outputs[i]);
  }
  op.evaluate(context, operands, results);
}

MatrixSource::MatrixSource(Value matrix) : value(std::move(matrix)) {
  for (;;) {
    const Fold* view = fold_of<op::View>();
    const Fold* cast = fold_of<op::Cast>();
    if (view && swaps_axes(*view)) {
      transposed = !transposed;
    } else if (!cast || value.info.type != DataType::float32 ||
               !is_float(cast->inputs[0].info.type) || size_of(cast->inputs[0].info.type) != 2) {
      return;
    }
    // Through a copy, because the value may be all that keeps its fold.
    value = Value(value.constant.fold()->inputs[0]);
  }
}

bool has_narrow_source(const Value& matrix) {
  // A smaller one stays in the first-level cache even as float32.
  constexpr int64_t fewest_elements = 4096;
  const Shape& shape = matrix.info.shape;
  if (!matrix.constant || shape.rank() != 2 || shape.elements() < fewest_elements) return false;
  const MatrixSource source(matrix);
  const Fold* integers = source.fold_of<op::Dequantize>();
  return source.is_half() || source.fold_of<op::DequantizeBlocks>() ||
         (integers && is_8_bit(integers->inputs[0].info.type));
}

}  // namespace ulna
