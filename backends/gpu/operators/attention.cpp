#include <algorithm>
#include <cmath>

#include "gpu/operators/operators.hpp"
#include "gpu/operators/pack.hpp"

// Two batches of GEMMs, with the scores in scratch memory and a softmax between them.

namespace ulna::gpu {
namespace {

class AttentionPlanner {
 public:
  AttentionPlanner(const NodeView& node, const Target& target) : node_(node), target_(target) {}

  Recipe recipe() && {
    const Shape rows{batches_, queries_.count(), queries_.length()};
    const Argument scores = recipe_.reserve(sizeof(float) * scores_shape_.elements());
    multiply(queries_, Argument::input(0), 1,
             {starts_of(keys_), to_int(keys_.depth()), to_int(keys_.length()), 1,
              to_int(keys_.stride())},
             scores_, scores);

    Softmax softmax{.lines = {to_int(rows.elements()), to_int(keys_.length()), 1},
                    .beta = op_.scale,
                    .zeroes_undefined = op_.zero_undefined_rows};
    const bool masked = node_.input_count() > 3;
    const Shape mask =
        broadcast_strides(masked ? node_.input_info(3).shape : Shape{}, scores_shape_);
    if (masked) {
      softmax.mask = loops_over(rows, {{0, mask}});
      softmax.mask_step = to_int(mask[3]);
      softmax.masked_below = op_.masked_below;
      softmax.zeroes_masked = op_.zero_masked_rows;
    }
    recipe_.launches.push_back(
        softmax_launch(softmax, scores, masked ? Argument::input(3) : Argument{}, scores, target_));

    multiply(scores_, scores, 2,
             {starts_of(values_), to_int(values_.length()), to_int(values_.depth()),
              to_int(values_.stride()), 1},
             results_, Argument::output());
    if (masked && op_.masked_below > -INFINITY) leave_out_masked_values(scores, mask);
    return std::move(recipe_);
  }

 private:
  /// Of each head of each batch.
  std::vector<int> starts_of(const op::HeadLayout& heads) const {
    std::vector<int> starts(batches_ * heads.count());
    for (int64_t i = 0; i < std::ssize(starts); ++i)
      starts[i] = static_cast<int>(heads.offset(i / heads.count(), i % heads.count()));
    return starts;
  }

  void leave_out_masked_values(const Argument& weights, const Shape& mask) {
    const Shape lines{batches_, keys_.count(), heads_per_group_, queries_.length()};
    const auto by_groups = [&](int64_t batch, int64_t head, int64_t row) {
      return ViewAddressing{0, {batch, heads_per_group_ * head, head, row}};
    };
    const MaskedSums sums{
        .lines = loops_over(
            lines, {by_groups(mask[0], mask[1], mask[2]),
                    {0, {values_.offset(1, 0), values_.offset(0, 1), 0, 0}},
                    by_groups(results_.offset(1, 0), results_.offset(0, 1), results_.stride())}),
        .keys = to_int(values_.length()),
        .depth = to_int(values_.depth()),
        .mask_step = to_int(mask[3]),
        .value_step = to_int(values_.stride()),
        .masked_below = op_.masked_below};
    const Grid local{std::min<int64_t>(target_.device.traits().largest_group, 16), 1, 1};
    recipe_.launches.push_back(target_.launch(
        {.name = "masked_sums", .local = local}, {lines.elements(), sums.depth, 1}, sums,
        {weights, Argument::input(3), Argument::input(2), Argument::output()}));
  }

  /// Each head of `rows` by its group's matrix from input `weights`.
  void multiply(const op::HeadLayout& rows, const Argument& input, size_t weights,
                const Matrices& matrices, const op::HeadLayout& result, const Argument& output) {
    GemmProblem problem{plain_product(rows.length(), rows.depth(), result.depth())};
    problem.product.input_stride = to_int(rows.stride());
    problem.product.output_stride = to_int(result.stride());
    problem.parts = batches_ * rows.count();
    const std::vector<int> from = starts_of(rows);
    const std::vector<int> to = starts_of(result);
    std::vector<Part> parts(problem.parts);
    for (int i = 0; i < problem.parts; ++i) parts[i] = {from[i], i / heads_per_group_, to[i]};
    const Tile tile = choose_tile(problem, target_);
    const std::vector<uint32_t> no_biases(table_length(matrices.filters));
    const std::vector tensors{input,
                              pack_in_each_run(node_.input_info(weights), weights, matrices,
                                               tile.columns(), recipe_, target_),
                              product_table(problem.product, no_biases, parts,
                                            matrices.packed_size(tile.columns()), target_),
                              output, Argument{}};
    recipe_.launches.push_back(gemm_launch(problem, tile, tensors, target_));
  }

  const NodeView& node_;
  const Target& target_;
  const op::Attention& op_ = *node_.as<op::Attention>();
  op::HeadLayout queries_{node_.input_info(0).shape, op_.interleaved_query};
  op::HeadLayout keys_{node_.input_info(1).shape, op_.interleaved_key_value};
  op::HeadLayout values_{node_.input_info(2).shape, op_.interleaved_key_value};
  op::HeadLayout results_{node_.output_info().shape, op_.interleaved_output};
  int64_t batches_ = node_.output_info().shape[0];
  int heads_per_group_ = to_int(queries_.count() / keys_.count());
  Shape scores_shape_{batches_, queries_.count(), queries_.length(), keys_.length()};
  op::HeadLayout scores_{scores_shape_, false};
  Recipe recipe_{{.kernel = "attention"}};
};

}  // namespace

void check_attention(const NodeView& node) {
  check_floats(node.input_info());
  const op::Attention& op = *node.as<op::Attention>();
  const op::HeadLayout queries(node.input_info(0).shape, op.interleaved_query);
  const op::HeadLayout values(node.input_info(2).shape, op.interleaved_key_value);
  // The scores, and the padded panels of keys and values.
  const int64_t heads = node.input_info().shape[0] * queries.count();
  const int64_t widest =
      std::max({queries.length(), queries.depth(), values.depth() + widest_panel});
  to_int(to_int(heads * (values.length() + widest_panel)) * widest);
}

int64_t attention_iterations(const NodeView& node, const DeviceTraits& device) {
  const op::HeadLayout keys(node.input_info(1).shape,
                            node.as<op::Attention>()->interleaved_key_value);
  return std::max({gemm_iterations(1, keys.depth()), keys.length() + 128,
                   softmax_iterations({1, to_int(keys.length()), 1}, device)});
}

Recipe make_attention(const NodeView& node, const Target& target) {
  return AttentionPlanner(node, target).recipe();
}

void check_rotary(const NodeView& node) {
  check_floats(node.input_info());
}

Recipe make_rotary(const NodeView& node, const Target& target) {
  const Shape& shape = node.input_info().shape;
  const Shape& angles = node.input_info(1).shape;
  const Shape strides = broadcast_strides(angles, {shape[0], shape[1], shape[2], angles[3]});
  const Rotation rotation{.heads = loops_over({shape[0], shape[1], shape[2]}, {{0, strides}}),
                          .depth = to_int(shape[3]),
                          .pairs = to_int(angles[3]),
                          .adjacent = node.as<op::Rotary>()->adjacent_pairs};
  const std::vector tensors{Argument::input(0), Argument::input(1), Argument::input(2),
                            Argument::output()};
  return {{.kernel = "rotary"},
          {target.launch({"rotary"}, {shape.elements(), 1, 1}, rotation, tensors)}};
}

}  // namespace ulna::gpu
