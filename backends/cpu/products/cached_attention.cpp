#include <algorithm>
#include <array>
#include <cstring>

#include "backends/cpu/products/attender.hpp"
#include "backends/cpu/rules.hpp"
#include "ops/support/cache_walk.hpp"

namespace ulna::cpu {
namespace {

using op::CacheStretch;

/// One run of an `op::CachedAttention`, with the extents that its handles have now.
class CachedAttentionRun {
 public:
  CachedAttentionRun(const op::CachedAttention& op, const Target& target, const Attender& attender,
                     const Operands& operands)
      : op_(op), target_(target), attender_(attender), operands_(operands) {
    for (int i = 0; i < 2; ++i)
      caches_[i] = operands.outputs.size() > 1 ? operands.outputs[1 + i] : operands.inputs[1 + i];
    extents_ = {shape_of(0)[1], shape_of(1)[2], caches_[0]->shape()[2]};
    if (op.rotates) {
      extents_.angles = shape_of(at_.angles)[0];
      pairs_ = shape_of(at_.angles)[1];
    }
    if (op.has_bias) {
      const Shape& bias = shape_of(at_.bias);
      extents_.biased_keys = bias[3];
      bias_strides_ = broadcast_strides(bias, {sequences_, op.heads, extents_.queries, bias[3]});
    }
  }

  void run() {
    const auto* lasts = data_of<int32_t>(operands_.inputs[3]);
    const int64_t active = extents_.queries > 0 ? sequences_ : 0;
    // All are checked first, so that an error leaves the caches as they were.
    for (batch_ = 0; batch_ < active; ++batch_)
      op::check_sequence(op_, extents_, lasts[batch_], positions());
    for (int cache = 0; cache < 2; ++cache) copy_past(cache);
    for (batch_ = 0; batch_ < active; ++batch_) {
      op::for_each_stretch(op_, extents_, lasts[batch_], [&](const CacheStretch& stretch) {
        evict(stretch);
        store(stretch);
        attend(stretch);
      });
    }
  }

 private:
  const Shape& shape_of(int input) const { return operands_.inputs[input]->shape(); }

  /// Null unless they are stated.
  const int64_t* positions() const {
    if (!op_.has_positions) return nullptr;
    return data_of<int64_t>(operands_.inputs[at_.positions]) + batch_ * extents_.queries;
  }

  /// A token's heads, in a tensor [B, L, heads * D].
  float* heads_of(const TensorHandle* tensor, int64_t token) const {
    return data_of<float>(tensor) + (batch_ * extents_.queries + token) * tensor->shape()[2];
  }

  std::byte* cache_row(int cache, int64_t group, int64_t row) const {
    return data_of(caches_[cache]) +
           ((batch_ * op_.groups + group) * extents_.capacity + row) * row_bytes_;
  }

  /// Copies dense heads of the stretch's token `index`, and turns them by its position.
  void turn(const CacheStretch& stretch, int64_t index, kernels::Rotation heads) const {
    const int64_t* stated = positions();
    const int64_t position =
        stated != nullptr ? stated[stretch.token + index] : stretch.origin + stretch.row + index;
    heads.cos = data_of<float>(operands_.inputs[at_.angles]) + position * pairs_;
    heads.sin = data_of<float>(operands_.inputs[at_.angles + 1]) + position * pairs_;
    heads.from_stride = heads.to_stride = heads.depth = op_.depth;
    heads.pairs = pairs_;
    heads.adjacent = op_.adjacent_pairs;
    target_.kernels->attention.rotate(heads);
  }

  void copy_past(int cache) const {
    const std::byte* past = data_of(operands_.inputs[1 + cache]);
    std::byte* present = data_of(caches_[cache]);
    const int64_t past_bytes = extents_.past_capacity * row_bytes_;
    const int64_t bytes = extents_.capacity * row_bytes_;
    if (bytes == 0 || (past == present && past_bytes == bytes)) return;
    const int64_t heads = sequences_ * op_.groups;
    const int threads = target_.threads_for(static_cast<double>(heads * bytes) / 8);
    parallel_for(operands_.context, threads, heads, [&](int64_t head, int /*worker*/) {
      std::byte* end = std::copy_n(past + head * past_bytes, past_bytes, present + head * bytes);
      std::fill_n(end, bytes - past_bytes, std::byte{0});
    });
  }

  void evict(const CacheStretch& stretch) const {
    for (int64_t i = 0; stretch.kept > 0 && i < 2 * op_.groups; ++i) {
      std::byte* front = cache_row(static_cast<int>(i % 2), i / 2, 0);
      std::memmove(front, front + stretch.evicted * row_bytes_, stretch.kept * row_bytes_);
    }
  }

  /// Writes a dense head for each group to one row of a cache.
  void store_heads(const float* heads, int cache, int64_t row) const {
    const int64_t stride = extents_.capacity * row_bytes_;
    std::byte* to = cache_row(cache, 0, row);
    if (halves_) {
      target_.kernels->byte_maps.float_to_float16(
          {op_.groups, op_.depth, {{bytes_of(heads), 4 * op_.depth}}, to, stride}, {});
    } else {
      target_.kernels->moves.copy(
          {bytes_of(heads), row_bytes_, to, stride, op_.groups, row_bytes_});
    }
  }

  /// Keys are turned in the token's part of the result, which is still free.
  void store(const CacheStretch& stretch) const {
    const bool packed = op_.source == op::CachedAttention::Source::packed;
    const auto store_tokens = [&](int64_t first, int64_t count, int /*worker*/) {
      for (int64_t i = first; i < first + count; ++i) {
        const auto fresh = [&](int cache) {
          return heads_of(operands_.inputs[packed ? 0 : at_.key + cache], stretch.token + i) +
                 (packed ? (op_.heads + cache * op_.groups) * op_.depth : 0);
        };
        float* room = heads_of(operands_.outputs[0], stretch.token + i);
        if (op_.rotates) turn(stretch, i, {.from = fresh(0), .to = room, .rows = op_.groups});
        store_heads(op_.rotates ? room : fresh(0), 0, stretch.row + i);
        store_heads(fresh(1), 1, stretch.row + i);
      }
    };
    const auto elements = static_cast<double>(stretch.stored * op_.groups * op_.depth);
    parallel_ranges(operands_.context, target_.threads_for(elements), stretch.stored, 1,
                    store_tokens);
  }

  /// The rows of a group are the stretch's tokens, each with all the heads that share the group.
  kernels::AttentionRow row_of(const CacheStretch& stretch, int64_t group, int64_t row,
                               float* room) const {
    const int64_t index = row / sharers_;
    const int64_t head = group * sharers_ + row % sharers_;
    const int64_t token = stretch.token + index;
    const float* query = heads_of(operands_.inputs[0], token) + head * op_.depth;
    if (op_.rotates) turn(stretch, index, {.from = query, .to = room});
    const float* bias = nullptr;
    if (op_.has_bias) {
      bias = data_of<float>(operands_.inputs[at_.bias]) + batch_ * bias_strides_[0] +
             head * bias_strides_[1] + token * bias_strides_[2] + stretch.origin;
    }
    return {.query = op_.rotates ? room : query,
            .result = heads_of(operands_.outputs[0], token) + head * op_.depth,
            .mask = bias,
            .first = stretch.first_seen(index, op_.window),
            .end = stretch.end_seen(index)};
  }

  void attend(const CacheStretch& stretch) const {
    const auto head = [&](int64_t group) {
      return kernels::AttentionHead{.keys = cache_row(0, group, 0),
                                    .values = cache_row(1, group, 0),
                                    .key_stride = row_bytes_,
                                    .value_stride = row_bytes_,
                                    .depth = op_.depth,
                                    .value_depth = op_.depth,
                                    .halves = halves_,
                                    .scale = op_.scale,
                                    .cap = op_.cap,
                                    .masked_below = op::Attention::additive_mask_limit};
    };
    const auto describe = [&](int64_t group, int64_t first, int count, kernels::AttentionRow* rows,
                              float* room) {
      for (int i = 0; i < count; ++i)
        rows[i] = row_of(stretch, group, first + i, room + i * op_.depth);
    };
    attender_.run(operands_.context,
                  {.groups = op_.groups,
                   .rows = stretch.queries * sharers_,
                   .first_key = stretch.first_seen(0, op_.window),
                   .end_key = stretch.rows,
                   .head = head,
                   .describe = describe,
                   .zero_masked_rows = true},
                  data_of(operands_.scratch));
  }

  const op::CachedAttention& op_;
  const Target& target_;
  const Attender& attender_;
  const Operands& operands_;
  op::CachedAttention::Places at_ = op_.places();
  int64_t sequences_ = shape_of(0)[0];
  /// The heads in a group.
  int64_t sharers_ = op_.heads / op_.groups;
  bool halves_ = operands_.inputs[1]->info().type == DataType::float16;
  int64_t row_bytes_ = op_.depth * (halves_ ? 2 : 4);
  /// Of keys, and of values.
  std::array<const TensorHandle*, 2> caches_{};
  op::CacheExtents extents_{};
  int64_t pairs_ = 0;
  Shape bias_strides_;
  int64_t batch_ = 0;
};

class CachedAttention final : public CpuWorkload {
 public:
  CachedAttention(const op::CachedAttention& op, const NodeView& node, const Target& target)
      : op_(op), target_(target), attender_(target, op.depth, op.depth) {
    traits_ = {.kernel = "cached attention", .follows_extents = true};
    if (node.output_count() > 1) traits_.updates = {{1, 1}, {2, 2}};
    reserve_scratch(attender_.scratch_bytes());
  }

 private:
  void compute(const Operands& operands) const override {
    CachedAttentionRun(op_, target_, attender_, operands).run();
  }

  op::CachedAttention op_;
  Target target_;
  Attender attender_;
};

}  // namespace

Rules cached_attention_rules() {
  Rule rule = rule_for<op::CachedAttention>(construct<CachedAttention>);
  rule.takes_empty_operands = true;
  return {rule};
}

}  // namespace ulna::cpu
