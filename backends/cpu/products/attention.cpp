#include <algorithm>
#include <cmath>
#include <span>

#include "backends/cpu/products/panels.hpp"
#include "backends/cpu/rules.hpp"

namespace ulna::cpu {
namespace {

/// Queries go through in blocks, so that their scores stay in the cache.
constexpr int64_t block_rows = 48;

/// Some queries of one head, on their way from the softmax to the results.
struct QueryBlock {
  int64_t rows;
  /// [rows, keys], dense.
  float* weights;
  /// For the first of the rows. Null if there is no mask.
  const float* mask;
  float* results;
};

class Attention final : public CpuWorkload {
 public:
  Attention(const op::Attention& op, const NodeView& node, const Target& target)
      : op_(op),
        kernels_(*target.kernels),
        queries_(node.input_info(0).shape, op.interleaved_query),
        keys_(node.input_info(1).shape, op.interleaved_key_value),
        values_(node.input_info(2).shape, op.interleaved_key_value),
        results_(node.output_info().shape, op.interleaved_output),
        key_panels_(kernels_.floats, keys_.length(), keys_.depth()),
        value_panels_(kernels_.floats, values_.depth(), keys_.length()),
        heads_(node.input_info().shape[0] * queries_.count()) {
    traits_.kernel = "attention";
    const int64_t length = keys_.length();
    if (node.input_count() > 3) {
      const Shape scores{node.input_info().shape[0], queries_.count(), queries_.length(), length};
      mask_strides_ = broadcast_strides(node.input_info(3).shape, scores);
      masks_keys_ = op.masked_below > -INFINITY;
    }
    const int64_t per_query = length * (keys_.depth() + values_.depth()) / kernels_.floats.lanes;
    threads_ =
        target.threads_for(static_cast<double>(heads_ * (queries_.length() + 4) * per_query));
    // With few heads, threads share each one's queries, at the price of packing it more than once.
    const int64_t pieces = heads_ % threads_ == 0 ? 1 : ceil_div<int64_t>(2 * threads_, heads_ + 1);
    piece_rows_ = round_up(ceil_div(queries_.length(), pieces), block_rows / 2);
    reserve_shares(whole_lines(key_panels_.bytes()) + whole_lines(value_panels_.bytes()) +
                   whole_lines(4 * std::min(block_rows, queries_.length()) * length));
  }

 private:
  void compute(const Operands& operands) const override {
    const int64_t pieces = ceil_div(queries_.length(), piece_rows_);
    parallel_for(operands.context, threads_, heads_ * pieces, [&](int64_t task, int worker) {
      const int64_t first = task % pieces * piece_rows_;
      attend(operands, task / pieces / queries_.count(), task / pieces % queries_.count(),
             {first, std::min(piece_rows_, queries_.length() - first)}, share_of(operands, worker));
    });
  }

  void attend(const Operands& operands, int64_t batch, int64_t head, Range rows,
              std::byte* scratch) const {
    const int64_t group = head / (queries_.count() / keys_.count());
    const int64_t length = keys_.length();
    std::byte* keys = scratch;
    std::byte* packed_values = keys + whole_lines(key_panels_.bytes());
    std::byte* scores = packed_values + whole_lines(value_panels_.bytes());
    key_panels_.pack_floats(data_of<float>(operands.inputs[1]) + keys_.offset(batch, group),
                            {keys_.stride(), 1}, kernels_.moves, keys);
    const float* values = data_of<float>(operands.inputs[2]) + values_.offset(batch, group);
    const std::byte* panels = values_are_panels() ? bytes_of(values) : pack(values, packed_values);
    const auto sum_values = [&](const QueryBlock& block) {
      value_panels_.multiply(scores, 4 * length, block.rows, panels,
                             {bytes_of(block.results), 4 * results_.stride()});
    };

    const float* queries = data_of<float>(operands.inputs[0]) + queries_.offset(batch, head);
    float* results = data_of<float>(operands.outputs[0]) + results_.offset(batch, head);
    bool only_finite_packed = false;
    for (int64_t row = rows.first; row < rows.end() && !operands.context.is_cancelled();
         row += block_rows) {
      const QueryBlock block{std::min(block_rows, rows.end() - row),
                             reinterpret_cast<float*>(scores), mask_of(operands, batch, head, row),
                             results + row * results_.stride()};
      key_panels_.multiply(bytes_of(queries + row * queries_.stride()), 4 * queries_.stride(),
                           block.rows, keys, {scores, 4 * length});
      weigh(block);
      sum_values(block);
      // Even at a weight of 0, a value that isn't finite spoils every row, so one row tells.
      if (masks_keys_ && !only_finite_packed && !is_finite(block.results)) {
        panels = pack_finite(values, packed_values);
        only_finite_packed = true;
        sum_values(block);
      }
      if (only_finite_packed) add_non_finite(values, block);
    }
  }

  const float* mask_of(const Operands& operands, int64_t batch, int64_t head, int64_t row) const {
    if (operands.inputs.size() < 4) return nullptr;
    return data_of<float>(operands.inputs[3]) + batch * mask_strides_[0] + head * mask_strides_[1] +
           row * mask_strides_[2];
  }

  std::span<const float> mask_row(const QueryBlock& block, int64_t row) const {
    return {block.mask + row * mask_strides_[2], static_cast<size_t>(keys_.length())};
  }

  /// Turns the block's scores into its weights.
  void weigh(const QueryBlock& block) const {
    const int64_t length = keys_.length();
    kernels_.reductions.softmax_along({block.weights, block.weights, block.rows, length},
                                      {.beta = op_.scale,
                                       .mask = block.mask,
                                       .mask_stride = mask_strides_[2],
                                       .masked_below = op_.masked_below});
    const bool zeroes_masked = op_.zero_masked_rows && block.mask != nullptr;
    if (!op_.zero_undefined_rows && !zeroes_masked) return;
    for (int64_t row = 0; row < block.rows; ++row) {
      float* weights = block.weights + row * length;
      // One NaN spoils the sum, and so the whole row.
      if (!std::isnan(*weights)) continue;
      if (op_.zero_undefined_rows || std::ranges::count(mask_row(block, row), -INFINITY) == length)
        std::fill_n(weights, length, 0.0F);
    }
  }

  bool values_are_panels() const {
    return value_panels_.count() == 1 && values_.stride() == values_.depth() &&
           value_panels_.bytes() == 4 * keys_.length() * values_.depth();
  }

  const std::byte* pack(const float* values, std::byte* panels) const {
    value_panels_.pack_floats(values, {1, values_.stride()}, kernels_.moves, panels);
    return panels;
  }

  /// With zeros for the values that aren't finite.
  const std::byte* pack_finite(const float* values, std::byte* panels) const {
    pack(values, panels);
    const std::span packed(reinterpret_cast<float*>(panels), value_panels_.bytes() / 4);
    std::ranges::replace_if(packed, [](float x) { return !std::isfinite(x); }, 0.0F);
    return panels;
  }

  /// Adds what `pack_finite` left out to each row that doesn't mask it.
  void add_non_finite(const float* values, const QueryBlock& block) const {
    const int64_t length = keys_.length();
    for (int64_t key = 0; key < length; ++key) {
      const float* value = values + key * values_.stride();
      if (is_finite(value)) continue;
      for (int64_t row = 0; row < block.rows; ++row) {
        const float weight = block.weights[row * length + key];
        if (weight == 0 && mask_row(block, row)[key] < op_.masked_below) continue;
        float* sums = block.results + row * results_.stride();
        for (int64_t i = 0; i < values_.depth(); ++i) {
          if (!std::isfinite(value[i])) sums[i] += weight * value[i];
        }
      }
    }
  }

  /// For a row of the values or of the results.
  bool is_finite(const float* row) const {
    return std::isfinite(kernels_.largest_magnitude({bytes_of(row), values_.depth()}));
  }

  op::Attention op_;
  const kernels::Kernels& kernels_;
  op::HeadLayout queries_;
  op::HeadLayout keys_;
  op::HeadLayout values_;
  op::HeadLayout results_;
  Panels key_panels_;
  Panels value_panels_;
  Shape mask_strides_ = Shape::filled(4, 0);
  bool masks_keys_ = false;
  /// Over the whole batch.
  int64_t heads_;
  int64_t piece_rows_;
};

Support check(const op::Attention& op, const NodeView& node) {
  const int64_t length =
      op::HeadLayout(node.input_info(1).shape, op.interleaved_key_value).length();
  if (node.input_count() > 3 && node.input_info(3).shape.back() != length) {
    return Support::no("takes only a mask with an entry for each key");
  }
  return if_type(node.input_info().type == DataType::float32, node.input_info());
}

}  // namespace

Rules attention_rules() {
  return {rule_for<op::Attention>(construct<Attention>, check)};
}

}  // namespace ulna::cpu
