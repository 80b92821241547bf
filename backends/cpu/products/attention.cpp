#include <span>

#include "backends/cpu/products/attender.hpp"
#include "backends/cpu/rules.hpp"

namespace ulna::cpu {
namespace {

/// The rows of a group are its queries, each with all the heads that share the group's keys.
class Attention final : public CpuWorkload {
 public:
  Attention(const op::Attention& op, const NodeView& node, const Target& target)
      : op_(op),
        queries_(node.input_info(0).shape, op.interleaved_query),
        keys_(node.input_info(1).shape, op.interleaved_key_value),
        values_(node.input_info(2).shape, op.interleaved_key_value),
        results_(node.output_info().shape, op.interleaved_output),
        batch_(node.input_info().shape[0]),
        sharers_(queries_.count() / keys_.count()),
        attender_(target, keys_.depth(), values_.depth()) {
    traits_.kernel = "attention";
    if (node.input_count() > 3) {
      const Shape scores{batch_, queries_.count(), queries_.length(), keys_.length()};
      mask_strides_ = broadcast_strides(node.input_info(3).shape, scores);
    }
    reserve_scratch(attender_.scratch_bytes());
  }

 private:
  void compute(const Operands& operands) const override {
    const auto head = [&](int64_t group) { return head_of(operands, group); };
    const auto describe = [&](int64_t group, int64_t first, int count, kernels::AttentionRow* rows,
                              float* /*room*/) {
      describe_rows(operands, group, first, {rows, static_cast<size_t>(count)});
    };
    attender_.run(operands.context,
                  {.groups = batch_ * keys_.count(),
                   .rows = queries_.length() * sharers_,
                   .first_key = 0,
                   .end_key = keys_.length(),
                   .head = head,
                   .describe = describe,
                   .zero_undefined_rows = op_.zero_undefined_rows,
                   .zero_masked_rows = op_.zero_masked_rows},
                  data_of(operands.scratch));
  }

  kernels::AttentionHead head_of(const Operands& operands, int64_t group) const {
    const int64_t batch = group / keys_.count();
    const int64_t head = group % keys_.count();
    return {.keys = data_of(operands.inputs[1]) + 4 * keys_.offset(batch, head),
            .values = data_of(operands.inputs[2]) + 4 * values_.offset(batch, head),
            .key_stride = 4 * keys_.stride(),
            .value_stride = 4 * values_.stride(),
            .depth = keys_.depth(),
            .value_depth = values_.depth(),
            .scale = op_.scale,
            .masked_below = op_.masked_below};
  }

  /// Rows of one head are a stride apart, so only the first of each needs finding.
  void describe_rows(const Operands& operands, int64_t group, int64_t first,
                     std::span<kernels::AttentionRow> rows) const {
    const int64_t batch = group / keys_.count();
    const auto* masks = operands.inputs.size() > 3 ? data_of<float>(operands.inputs[3]) : nullptr;
    for (int64_t start = 0; start < std::min<int64_t>(sharers_, std::ssize(rows)); ++start) {
      const int64_t head = group % keys_.count() * sharers_ + (first + start) % sharers_;
      const int64_t query = (first + start) / sharers_;
      const float* from = data_of<float>(operands.inputs[0]) + queries_.offset(batch, head, query);
      float* to = data_of<float>(operands.outputs[0]) + results_.offset(batch, head, query);
      const int64_t mask = batch * mask_strides_[0] + head * mask_strides_[1];
      for (int64_t i = start, step = 0; i < std::ssize(rows); i += sharers_, ++step) {
        rows[i] = {.query = from + step * queries_.stride(),
                   .result = to + step * results_.stride(),
                   .mask = masks ? masks + mask + (query + step) * mask_strides_[2] : nullptr,
                   .first = 0,
                   .end = keys_.length()};
      }
    }
  }

  op::Attention op_;
  op::HeadLayout queries_;
  op::HeadLayout keys_;
  op::HeadLayout values_;
  op::HeadLayout results_;
  int64_t batch_;
  /// The heads in a group.
  int64_t sharers_;
  Shape mask_strides_ = Shape::filled(4, 0);
  Attender attender_;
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
