#include <algorithm>
#include <limits>
#include <numeric>
#include <vector>

#include <ulna/backend/formulas.hpp>
#include <ulna/backend/ops/reductions.hpp>

#include "base/interruptible.hpp"
#include "base/tensor_info.hpp"
#include "ops/definition.hpp"
#include "ops/fixed_point/fixed_point.hpp"
#include "ops/support/scalar.hpp"
#include "ops/support/strided.hpp"

namespace ulna::op {
namespace {

BinaryKind step_of(ReduceKind kind) {
  switch (kind) {
    case ReduceKind::sum:
    case ReduceKind::mean: break;
    case ReduceKind::product: return BinaryKind::multiply;
    case ReduceKind::minimum: return BinaryKind::minimum;
    case ReduceKind::maximum: return BinaryKind::maximum;
  }
  return BinaryKind::add;
}

template <class Wide>
Wide identity_of(ReduceKind kind, DataType type) {
  if (kind == ReduceKind::maximum) return static_cast<Wide>(lowest_value(type));
  if (kind != ReduceKind::minimum) return kind == ReduceKind::product ? 1 : 0;
  // A double can't hold the greatest 64-bit integer.
  const bool too_wide = is_integer(type) && size_of(type) == 8;
  return too_wide ? std::numeric_limits<Wide>::max() : static_cast<Wide>(highest_value(type));
}

/// For a mean, this gives the sums.
template <class Wide>
std::vector<Wide> reduce(const Context& context, ReduceKind kind, const Tensor& input,
                         const Shape& output) {
  context.require_room(output.elements(), sizeof(Wide));
  std::vector<Wide> results(output.elements(), identity_of<Wide>(kind, input.type()));
  const BinaryKind step = step_of(kind);
  Cursor walk = Cursor::broadcast(output, input.shape());
  for (const Wide value : load_all<Wide>(context, input)) {
    Wide& result = results[walk.next()];
    result = apply_binary(step, result, value);
  }
  return results;
}

void quantized_sum(const Context& context, const Reduce& op, int64_t count, const Tensor& input,
                   const Tensor& output) {
  const std::vector<int64_t> sums = reduce<int64_t>(context, op.kind, input, output.shape());
  std::vector<double> results(sums.size());
  if (op.rounding != Rounding::nearest_even && count > 0) {
    const auto exact = fixed_point::Reduction::of(op.kind, count, input.info(), output.info());
    for (size_t i = 0; i < sums.size(); ++i) results[i] = static_cast<double>(exact(sums[i]));
  } else {
    const Quantization& from = input.quantization();
    const Quantization& to = output.quantization();
    const float multiplier = mean_multiplier(from, to, op.kind == ReduceKind::mean ? count : 1);
    for (size_t i = 0; i < sums.size(); ++i) {
      results[i] = rescale(sums[i] - count * from.zero_point(), multiplier) + to.zero_point();
    }
  }
  store_all(context, output, results);
}

template <class Wide>
void top_k(const Context& context, const TopK& op, const Tensor& input, Tensors out) {
  const std::vector<Wide> values = load_all<Wide>(context, input);
  const Lines lines(input.shape(), op.axis);
  const Lines result_lines(out[0].shape(), op.axis);
  std::vector<Wide> best(out[0].size());
  const std::span<int64_t> indices = out[1].mutable_values<int64_t>();

  std::vector<int64_t> order(lines.length);
  for (int64_t line = 0; line < lines.count; ++line) {
    const Wide* first = &values[lines.at(line, 0)];
    const auto comes_first = [&](int64_t i, int64_t j) {
      const Wide a = first[i * lines.stride];
      const Wide b = first[j * lines.stride];
      if (precedes(a, b)) return !op.greatest;
      return precedes(b, a) ? op.greatest : i < j;
    };
    std::iota(order.begin(), order.end(), 0);
    std::partial_sort(order.begin(), order.begin() + op.count, order.end(),
                      Interruptible(context, comes_first).ref());
    for (int64_t i = 0; i < op.count; ++i) {
      const int64_t place = result_lines.at(line, i);
      best[place] = first[order[i] * lines.stride];
      indices[place] = order[i];
    }
  }
  store_all(context, out[0], best);
}

}  // namespace

Results infer(const Reduce& op, const Inputs& in) {
  in.expect(1);
  check_axes(in[0], op.axes);
  check_not_per_channel(in[0]);
  const Extents shape = reduced_shape(in[0].shape, op.axes);
  if (op.kind == ReduceKind::minimum || op.kind == ReduceKind::maximum) {
    return {in[0].with(shape)};
  }
  check_type(in[0], in[0].type != DataType::boolean);
  if (op.kind == ReduceKind::product) check_not_quantized(in[0]);
  if (!in[0].quantization) return {{in[0].type, shape}};
  const ValueInfo result = requantized(in, shape);
  check_multiplier(in[0].quantization.scale(), result);
  return {result};
}

void evaluate(const Context& context, const Reduce& op, Tensors in, Tensors out) {
  const int64_t count = count_of(in[0]) / count_of(out[0]);
  if (in[0].quantization() && step_of(op.kind) == BinaryKind::add) {
    return quantized_sum(context, op, count, in[0], out[0]);
  }
  visit_wide(in[0].type(), [&]<class Wide>(Wide) {
    std::vector<Wide> results = reduce<Wide>(context, op.kind, in[0], out[0].shape());
    if (op.kind == ReduceKind::mean) {
      for (Wide& sum : results)
        sum = apply_binary(BinaryKind::divide, sum, static_cast<Wide>(count));
    }
    store_all(context, out[0], results);
  });
}

std::string title(const Reduce& op) {
  return text("reduce_{}", name_of(op.kind));
}

Results infer(const Cumulate& op, const Inputs& in) {
  in.expect(1);
  check_axis(in[0], op.axis);
  check_supported(op.kind == ReduceKind::sum || op.kind == ReduceKind::product,
                  "is not implemented for a running {}", name_of(op.kind));
  check_not_quantized(in[0]);
  check_type(in[0], in[0].type != DataType::boolean);
  return {in[0]};
}

void evaluate(const Context& context, const Cumulate& op, Tensors in, Tensors out) {
  const Lines lines(in[0].shape(), op.axis);
  visit_wide(in[0].type(), [&]<class Wide>(Wide) {
    std::vector<Wide> values = load_all<Wide>(context, in[0]);
    for (int64_t line = 0; line < lines.count; ++line) {
      // Adding to minus zero changes no number, not even a zero's sign.
      auto total = static_cast<Wide>(op.kind == ReduceKind::product ? 1 : op.exclusive ? 0 : -0.0);
      for (int64_t i = 0; i < lines.length; ++i) {
        Wide& value = values[lines.at(line, op.reverse ? lines.length - 1 - i : i)];
        const Wide next = apply_binary(step_of(op.kind), total, value);
        value = op.exclusive ? total : next;
        total = next;
      }
    }
    store_all(context, out[0], values);
  });
}

Results infer(const TopK& op, const Inputs& in) {
  in.expect(1);
  check_axis(in[0], op.axis);
  check_not_per_channel(in[0]);
  Extents shape = in[0].shape;
  const Extent count = in.attribute("count", op.count);
  check_model(count >= 0 && count <= shape[op.axis], "can't take {} elements along axis {} of {}",
              op.count, op.axis, in[0]);
  shape[op.axis] = count;
  return {in[0].with(shape), {DataType::int64, shape}};
}

void evaluate(const Context& context, const TopK& op, Tensors in, Tensors out) {
  visit_wide(in[0].type(), [&]<class Wide>(Wide) { top_k<Wide>(context, op, in[0], out); });
}

Family reductions_family() {
  return family_of<Reduce, Cumulate, TopK>();
}

}  // namespace ulna::op
