#include <cmath>

#include "operators/layer.hpp"
#include "operators/operators.hpp"

// Two batches of products, with the scores in scratch memory and a softmax between them.

namespace ulna::opencl {
namespace {

/// An operand or the result, as a matrix of [length, depth] for each head of each batch.
struct Heads {
  Heads(const Shape& shape, bool interleaved)
      : batches(to_int(shape[0])),
        count(to_int(shape[interleaved ? 2 : 1])),
        length(to_int(shape[interleaved ? 1 : 2])),
        depth(to_int(shape[3])),
        batch_stride(count * length * depth),
        head_stride(interleaved ? depth : length * depth),
        row_stride(interleaved ? count * depth : depth) {}

  int start(int matrix) const {
    return matrix / count * batch_stride + matrix % count * head_stride;
  }

  std::vector<int> starts() const {
    std::vector<int> all(static_cast<size_t>(batches) * count);
    for (int i = 0; i < std::ssize(all); ++i) all[i] = start(i);
    return all;
  }

  int batches;
  int count;
  int length;
  int depth;
  int batch_stride;
  int head_stride;
  int row_stride;
};

Heads heads_of(const NodeView& node, const TensorView& tensor, const char* flag) {
  return {tensor.info().shape, node.integer(flag) != 0};
}

class Attention {
 public:
  Attention(const NodeView& node, const Target& target)
      : node_(node),
        target_(target),
        queries_(heads_of(node, node.input(0), "interleaved_query")),
        keys_(heads_of(node, node.input(1), "interleaved_key_value")),
        values_(heads_of(node, node.input(2), "interleaved_key_value")),
        results_(heads_of(node, node.output(), "interleaved_output")),
        scores_({queries_.batches, queries_.count, queries_.length, keys_.length}, false) {}

  Recipe recipe() && {
    const Shape rows{scores_.batches, scores_.count, scores_.length};
    const Argument scores = recipe_.reserve(sizeof(float) * rows.elements() * scores_.depth);
    multiply(queries_, Argument::input(0), 1,
             {keys_.starts(), keys_.depth, keys_.length, 1, keys_.row_stride}, scores_, scores);

    Softmax softmax{.lines = {to_int(rows.elements()), scores_.depth, 1},
                    .beta = static_cast<float>(node_.real("scale")),
                    .zeroes_undefined = to_int(node_.integer("zero_undefined_rows"))};
    const bool masked = node_.input_count() > 3;
    if (masked) {
      const Walk mask = mask_walk();
      softmax.mask = loops_over(rows, {mask});
      softmax.mask_step = to_int(mask.strides[3]);
      softmax.masked_below = masked_below();
      softmax.zeroes_masked = to_int(node_.integer("zero_masked_rows"));
    }
    recipe_.launches.push_back(
        softmax_launch(softmax, scores, masked ? Argument::input(3) : Argument{}, scores, target_));

    multiply(scores_, scores, 2,
             {values_.starts(), values_.length, values_.depth, values_.row_stride, 1}, results_,
             Argument::output());
    if (masked && masked_below() > -INFINITY) leave_out_masked_values(scores);
    return std::move(recipe_);
  }

 private:
  float masked_below() const { return static_cast<float>(node_.real("masked_below")); }

  Walk mask_walk() const {
    return Walk::broadcast(node_.input(3).info().shape,
                           {scores_.batches, scores_.count, scores_.length, scores_.depth});
  }

  void leave_out_masked_values(const Argument& weights) {
    const int64_t shared = queries_.count / keys_.count;
    const Shape lines{queries_.batches, keys_.count, shared, queries_.length};
    const auto by_groups = [&](int64_t batch, int64_t head, int64_t row) {
      return Walk{{batch, shared * head, head, row}};
    };
    const Shape mask = mask_walk().strides;
    const MaskedSums sums{
        .lines = loops_over(
            lines, {by_groups(mask[0], mask[1], mask[2]),
                    Walk{{values_.batch_stride, values_.head_stride, 0, 0}},
                    by_groups(results_.batch_stride, results_.head_stride, results_.row_stride)}),
        .keys = values_.length,
        .depth = values_.depth,
        .mask_step = to_int(mask[3]),
        .value_step = values_.row_stride,
        .masked_below = masked_below()};
    const Grid local{std::min<int64_t>(target_.device.traits().largest_group, 16), 1, 1};
    recipe_.launches.push_back({target_.kernel({.name = "masked_sums", .local = local}),
                                {lines.elements(), 1, 1},
                                {target_.parameters(sums), weights, Argument::input(3),
                                 Argument::input(2), Argument::output()}});
  }

  /// Each head of `rows` by its group's matrix from input `weights`.
  void multiply(const Heads& rows, const Argument& input, size_t weights, const Matrices& matrices,
                const Heads& result, const Argument& output) {
    Problem problem{plain_product(rows.length, rows.depth, result.depth)};
    problem.product.input_stride = rows.row_stride;
    problem.product.output_stride = result.row_stride;
    problem.parts = int64_t{rows.batches} * rows.count;
    std::vector<Part> parts(problem.parts);
    for (int i = 0; i < problem.parts; ++i) {
      parts[i] = {rows.start(i), i / (rows.count / keys_.count), result.start(i)};
    }
    const Tile tile = choose_tile(problem, target_);
    const std::vector tensors{input,
                              pack_in_each_run(node_.input(weights).info(), weights, matrices,
                                               tile.columns(), recipe_, target_),
                              target_.table(std::vector<float>(table_length(result.depth))),
                              Argument{},
                              output,
                              part_table(parts, matrices.packed_size(tile.columns()), target_)};
    recipe_.launches.push_back(product_launch(problem, tile, tensors, target_));
  }

  const NodeView& node_;
  const Target& target_;
  Heads queries_;
  Heads keys_;
  Heads values_;
  Heads results_;
  Heads scores_;
  Recipe recipe_{{.kernel = "attention"}};
};

}  // namespace

void check_attention(const NodeView& node) {
  check_floats(node.input(0).info());
  const Heads queries = heads_of(node, node.input(0), "interleaved_query");
  const Heads values = heads_of(node, node.input(2), "interleaved_key_value");
  // The scores, and the padded panels of keys and values.
  const int64_t widest = std::max({queries.length, queries.depth, values.depth + 64});
  to_int(checked_mul(int64_t{queries.batches} * queries.count * (values.length + 64), widest));
}

Recipe make_attention(const NodeView& node, const Target& target) {
  return Attention(node, target).recipe();
}

}  // namespace ulna::opencl
