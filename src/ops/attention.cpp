#include <algorithm>
#include <cmath>
#include <vector>

#include <ulna/backend/ops/attention.hpp>

#include "base/arithmetic.hpp"
#include "ops/definition.hpp"
#include "ops/support/scalar.hpp"
#include "ops/support/strided.hpp"

namespace ulna::op {
namespace {

/// As [batch, heads, length, depth].
Extents by_heads(Extents shape, bool interleaved) {
  if (interleaved) std::swap(shape[1], shape[2]);
  return shape;
}

}  // namespace

Results infer(const Attention& op, const Inputs& in) {
  in.expect(3, 4);
  check_floats(in);
  for (size_t i = 0; i < 3; ++i) check_rank(in[i], 4);
  const Extents query = by_heads(in[0].shape, op.interleaved_query);
  const Extents key = by_heads(in[1].shape, op.interleaved_key_value);
  const Extents value = by_heads(in[2].shape, op.interleaved_key_value);
  check_model(key[0] == query[0] && key[1] > 0 && query[1] % key[1] == 0 && key[3] == query[3],
              "key {} doesn't suit query {}", in[1], in[0]);
  check_model(std::equal(key.begin(), key.end() - 1, value.begin()), "value {} doesn't suit key {}",
              in[2], in[1]);
  if (in.size() > 3) check_broadcasts(in[3], {query[0], query[1], query[2], key[2]});
  check_model(op.masked_below < 0, "masked_below should be negative, but is {}", op.masked_below);
  return {{in[0].type, by_heads({query[0], query[1], query[2], value[3]}, op.interleaved_output)}};
}

void evaluate(const Context& context, const Attention& op, Tensors in, Tensors out) {
  const HeadLayout queries(in[0].shape(), op.interleaved_query);
  const HeadLayout keys(in[1].shape(), op.interleaved_key_value);
  const HeadLayout values(in[2].shape(), op.interleaved_key_value);
  const HeadLayout results(out[0].shape(), op.interleaved_output);
  const std::vector<double> query = load_all<double>(context, in[0]);
  const std::vector<double> key = load_all<double>(context, in[1]);
  const std::vector<double> value = load_all<double>(context, in[2]);
  const bool masked = in.size() > 3;
  const std::vector<double> mask =
      masked ? load_all<double>(context, in[3]) : std::vector<double>{0};
  const Shape scores_shape{in[0].shape()[0], queries.count(), queries.length(), keys.length()};
  Cursor mask_walk = Cursor::broadcast(masked ? in[3].shape() : Shape{}, scores_shape);

  std::vector<double> scores(keys.length());
  std::vector<double> row_mask(keys.length());
  const auto is_masked = [&](int64_t i) { return row_mask[i] < op.masked_below; };
  std::vector<double> result = context.workspace<double>(out[0].size());
  for (int64_t row = 0; row < scores_shape.elements(0, 3); ++row) {
    context.check_cancelled();
    const int64_t position = row % queries.length();
    const int64_t head = row / queries.length() % queries.count();
    const int64_t batch = row / queries.length() / queries.count();
    const int64_t group = head / (queries.count() / keys.count());
    for (int64_t i = 0; i < keys.length(); ++i) {
      const double product = dot(query.data() + queries.offset(batch, head, position),
                                 key.data() + keys.offset(batch, group, i), keys.depth());
      row_mask[i] = mask[mask_walk.next()];
      scores[i] = is_masked(i) ? row_mask[i] : op.scale * product + row_mask[i];
    }
    apply_softmax(scores, 1, false);
    const bool sees_nothing = std::ranges::count(row_mask, -HUGE_VAL) == keys.length();
    if (op.zero_undefined_rows || (op.zero_masked_rows && sees_nothing))
      std::ranges::replace_if(scores, [](double x) { return std::isnan(x); }, 0);
    double* sums = result.data() + results.offset(batch, head, position);
    for (int64_t i = 0; i < keys.length(); ++i) {
      if (is_masked(i) && scores[i] == 0) continue;
      const double* weighed = value.data() + values.offset(batch, group, i);
      for (int64_t k = 0; k < values.depth(); ++k) sums[k] += scores[i] * weighed[k];
    }
  }
  store_all(context, out[0], result);
}

int64_t multiply_adds(const Attention& op, const Inputs& in, const Shape& output) {
  const int64_t keys = HeadLayout(in[1].shape, op.interleaved_key_value).length();
  return (in[0].shape.elements() + output.elements()) * keys;
}

Results infer(const LinearAttention& op, const Inputs& in) {
  const size_t rate = op.has_decay ? 5 : 4;
  in.expect(rate, rate + 1);
  check_floats(in);
  for (size_t i = 0; i < rate; ++i) check_rank(in[i], 4);
  const Extents& query = in[0].shape;
  const Extent groups = in[1].shape[2];
  const Extent width = in[2].shape[3];
  check_model(groups > 0 && query[2] % groups == 0, "{} heads can't share {}", query[2], groups);
  check_shape(in[1], {query[0], query[1], groups, query[3]});
  check_shape(in[2], {query[0], query[1], groups, width});
  check_shape(in[3], {query[0], groups, query[3], width});
  const auto last_or_one = [](const ValueInfo& info, Extent last) {
    return info.shape.back() == 1 ? Extent(1) : last;
  };
  if (op.has_decay) check_shape(in[4], {query[0], query[1], groups, last_or_one(in[4], query[3])});
  if (in.size() > rate) check_shape(in[rate], {query[0], query[1], last_or_one(in[rate], groups)});
  return {in[0].with({query[0], query[1], query[2], width}), in[3]};
}

void evaluate(const Context& context, const LinearAttention& op, Tensors in, Tensors out) {
  std::vector<std::vector<double>> operands;
  for (const Tensor& tensor : in) operands.push_back(load_all<double>(context, tensor));
  const Shape& keys = in[1].shape();
  const int64_t groups = keys[2];
  const int64_t depth = keys[3];
  const int64_t width = in[2].shape()[3];
  const int64_t sharing = in[0].shape()[2] / groups;
  const bool has_rate = in.size() > (op.has_decay ? 5 : 4);
  std::vector<double> results = context.workspace<double>(out[0].size());
  // Each row is one group at one step, and each column of its state goes its own way.
  for (int64_t row = 0; depth > 0 && row < keys.elements(0, 3); ++row) {
    context.check_cancelled();
    const double* key = &operands[1][row * depth];
    const int64_t state = row / groups / keys[1] * groups + row % groups;
    for (int64_t column = 0; column < width; ++column) {
      const auto cell = [&](int64_t i) -> double& {
        return operands[3][(state * depth + i) * width + column];
      };
      double recalled = 0;
      for (int64_t i = 0; i < depth; ++i) {
        if (op.has_decay)
          cell(i) *= std::exp(operands[4][in[4].shape()[3] == 1 ? row : row * depth + i]);
        recalled += key[i] * cell(i);
      }
      double value = operands[2][row * width + column];
      if (has_rate)
        value =
            operands.back()[in.back().shape()[2] == 1 ? row / groups : row] * (value - recalled);
      for (int64_t i = 0; i < depth; ++i) {
        cell(i) += key[i] * value;
        for (int64_t head = row * sharing; head < (row + 1) * sharing; ++head)
          results[head * width + column] += op.scale * operands[0][head * depth + i] * cell(i);
      }
    }
  }
  store_all(context, out[0], results);
  store_all(context, out[1], operands[3]);
}

Family attention_family() {
  return family_of<Attention, LinearAttention>();
}

}  // namespace ulna::op
