#include <algorithm>
#include <cmath>
#include <span>
#include <vector>

#include <ulna/backend/addressing.hpp>
#include <ulna/backend/ops/attention.hpp>

#include "base/arithmetic.hpp"
#include "ops/definition.hpp"
#include "ops/support/cache_walk.hpp"
#include "ops/support/scalar.hpp"
#include "ops/support/strided.hpp"

// The operators that language models add to attention: a key-value cache, and rotary embedding.

namespace ulna::op {
namespace {

void turn_pairs(double* head, const double* cos, const double* sin, int64_t pairs, bool adjacent) {
  for (int64_t i = 0; i < pairs; ++i) {
    double& x = head[adjacent ? 2 * i : i];
    double& y = head[adjacent ? 2 * i + 1 : pairs + i];
    const double turned = x * cos[i] - y * sin[i];
    y = x * sin[i] + y * cos[i];
    x = turned;
  }
}

void check_angles(const ValueInfo& cos, const ValueInfo& sin, int rank, int64_t depth) {
  check_rank(cos, rank);
  check_shape(sin, cos.shape);
  check_model(cos.shape.back() <= depth / 2, "angles {} don't suit heads of {}", cos, depth);
}

/// Checks the inputs that only some nodes have.
void check_options(const CachedAttention& op, const Inputs& in) {
  const CachedAttention::Places at = op.places();
  const Extent batch = in[0].shape[0];
  const Extent queries = in[0].shape[1];
  if (op.source == CachedAttention::Source::separate) {
    check_shape(in[at.key], {batch, queries, op.groups * op.depth});
    check_shape(in[at.key + 1], in[at.key].shape);
  }
  if (op.rotates) check_angles(in[at.angles], in[at.angles + 1], 2, op.depth);
  if (op.has_positions) {
    check_type(in[at.positions], in[at.positions].type == DataType::int64);
    check_shape(in[at.positions], {batch, queries});
  }
  if (op.has_bias) {
    check_rank(in[at.bias], 4);
    check_broadcasts(in[at.bias], {batch, op.heads, queries, in[at.bias].shape[3]});
  }
  for (int i = at.key; i < at.count; ++i) {
    if (!op.has_positions || i != at.positions) check_same_type(in[0], in[i]);
  }
}

/// `CachedAttention` in double precision. The caches stay in their own type.
class PlainCachedAttention {
 public:
  PlainCachedAttention(const Context& context, const CachedAttention& op, Tensors in, Tensors out)
      : context_(context),
        op_(op),
        in_(in),
        result_(out[0]),
        caches_(out.size() > 1 ? out.subspan(1) : in.subspan(1, 2)),
        extents_{in[0].shape()[1], in[1].shape()[2], caches_[0].shape()[2]} {
    if (op.rotates) extents_.angles = in[at_.angles].shape()[0];
    if (op.has_bias) extents_.biased_keys = in[at_.bias].shape()[3];
    if (op.has_positions) positions_ = load_all<int64_t>(context, in[at_.positions]);
  }

  void run() {
    const std::vector<int64_t> lasts = load_all<int64_t>(context_, in_[3]);
    if (op_.source != CachedAttention::Source::none) copy_past();
    for (batch_ = 0; batch_ < std::ssize(lasts) && extents_.queries > 0; ++batch_) {
      check_sequence(op_, extents_, lasts[batch_],
                     op_.has_positions ? &positions_[batch_ * extents_.queries] : nullptr);
      for_each_stretch(op_, extents_, lasts[batch_], [&](const CacheStretch& stretch) {
        for (int64_t group = 0; group < op_.groups; ++group) update(stretch, group);
        for (int64_t i = 0; i < stretch.queries * op_.heads; ++i)
          attend(stretch, i / op_.heads, i % op_.heads);
      });
    }
  }

 private:
  using Head = std::vector<double>;

  Head read(const Tensor& tensor, int64_t first, int64_t count) const {
    Head values = context_.workspace<double>(count);
    load(context_, tensor, first, std::span(values));
    return values;
  }

  int64_t cache_offset(int64_t group, int64_t row) const {
    return ((batch_ * op_.groups + group) * extents_.capacity + row) * op_.depth;
  }
  Head cached(int cache, int64_t group, int64_t row) const {
    return read(caches_[cache], cache_offset(group, row), op_.depth);
  }

  /// Head `head` of a token, in an input [B, L, heads * D].
  Head fresh(int input, int64_t token, int64_t head) const {
    const int64_t row = (batch_ * extents_.queries + token) * in_[input].shape()[2];
    return read(in_[input], row + head * op_.depth, op_.depth);
  }

  Head turned(Head head, const CacheStretch& stretch, int64_t index) const {
    if (!op_.rotates) return head;
    const int64_t pairs = in_[at_.angles].shape()[1];
    const int64_t position = op_.has_positions
                                 ? positions_[batch_ * extents_.queries + stretch.token + index]
                                 : stretch.origin + stretch.row + index;
    turn_pairs(head.data(), read(in_[at_.angles], position * pairs, pairs).data(),
               read(in_[at_.angles + 1], position * pairs, pairs).data(), pairs,
               op_.adjacent_pairs);
    return head;
  }

  void copy_past() const {
    clear(caches_);
    const int64_t past = extents_.past_capacity * op_.depth;
    for (int64_t head = 0; past > 0 && head < in_[1].shape().elements(0, 2); ++head) {
      for (int cache = 0; cache < 2; ++cache) {
        Head rows = read(in_[1 + cache], head * past, past);
        store(context_, caches_[cache], head * extents_.capacity * op_.depth, std::span(rows));
      }
    }
  }

  void update(const CacheStretch& stretch, int64_t group) const {
    const bool packed = op_.source == CachedAttention::Source::packed;
    for (int cache = 0; cache < 2; ++cache) {
      const auto write = [&](int64_t row, Head head) {
        store(context_, caches_[cache], cache_offset(group, row), std::span(head));
      };
      for (int64_t row = 0; row < stretch.kept; ++row)
        write(row, cached(cache, group, stretch.evicted + row));
      for (int64_t i = 0; i < stretch.stored; ++i) {
        const Head head = packed
                              ? fresh(0, stretch.token + i, op_.heads + cache * op_.groups + group)
                              : fresh(at_.key + cache, stretch.token + i, group);
        write(stretch.row + i, cache == 0 ? turned(head, stretch, i) : head);
      }
    }
  }

  Head bias_of(int64_t token, int64_t head, int64_t first, int64_t count) const {
    if (!op_.has_bias || count == 0) return context_.workspace<double>(count);
    const Shape& shape = in_[at_.bias].shape();
    const Shape strides =
        broadcast_strides(shape, {in_[0].shape()[0], op_.heads, extents_.queries, shape[3]});
    return read(in_[at_.bias], batch_ * strides[0] + head * strides[1] + token * strides[2] + first,
                count);
  }

  void attend(const CacheStretch& stretch, int64_t index, int64_t head) const {
    const int64_t token = stretch.token + index;
    const int64_t group = head / (op_.heads / op_.groups);
    const int64_t first = stretch.first_seen(index, op_.window);
    const int64_t count = std::max<int64_t>(stretch.end_seen(index) - first, 0);
    const Head query = turned(fresh(0, token, head), stretch, index);
    const Head bias = bias_of(token, head, stretch.origin + first, count);
    const auto is_masked = [&](int64_t i) { return bias[i] < Attention::additive_mask_limit; };

    Head scores = bias;
    for (int64_t i = 0; i < count; ++i) {
      if (is_masked(i)) continue;
      const double score =
          op_.scale * dot(query.data(), cached(0, group, first + i).data(), op_.depth);
      scores[i] += op_.cap > 0 ? op_.cap * std::tanh(score / op_.cap) : score;
    }
    Head sums = context_.workspace<double>(op_.depth);
    if (std::ranges::count(bias, -HUGE_VAL) < count) {
      apply_softmax(scores, 1, false);
      for (int64_t i = 0; i < count; ++i) {
        if (is_masked(i) && scores[i] == 0) continue;
        const Head value = cached(1, group, first + i);
        for (int64_t k = 0; k < op_.depth; ++k) sums[k] += scores[i] * value[k];
      }
    }
    store(context_, result_, ((batch_ * extents_.queries + token) * op_.heads + head) * op_.depth,
          std::span(sums));
  }

  const Context& context_;
  const CachedAttention& op_;
  CachedAttention::Places at_ = op_.places();
  Tensors in_;
  const Tensor& result_;
  /// Of keys, and of values.
  Tensors caches_;
  CacheExtents extents_;
  std::vector<int64_t> positions_;
  int64_t batch_ = 0;
};

}  // namespace

Results infer(const CachedAttention& op, const Inputs& in) {
  using enum CachedAttention::Source;
  in.expect(op.places().count);
  check_model(op.groups > 0 && op.heads > 0 && op.heads % op.groups == 0, "{} heads can't share {}",
              op.heads, op.groups);
  check_model(op.depth > 0 && op.cap >= 0 && op.window >= -1 && (op.rotates || !op.has_positions),
              "its depth, cap, window or positions make no sense");
  check_model(!op.slides || (op.window > 0 && op.source != none),
              "a sliding cache needs a window, and keys of its own");
  const int64_t width = checked_mul(op.heads, op.depth);
  const int64_t packed_width = checked_add(width, checked_mul(op.groups * op.depth, int64_t{2}));
  check_type(in[0], in[0].type == DataType::float32);
  check_rank(in[0], 3);
  const Extent batch = in[0].shape[0];
  const Extent queries = in[0].shape[1];
  check_shape(in[0], {batch, queries, op.source == packed ? packed_width : width});

  check_type(in[1], in[1].type == DataType::float32 || in[1].type == DataType::float16);
  check_rank(in[1], 4);
  check_shape(in[1], {batch, op.groups, in[1].shape[2], op.depth});
  check_same_type(in[1], in[2]);
  check_shape(in[2], in[1].shape);
  check_type(in[3], in[3].type == DataType::int32);
  check_shape(in[3], {batch});
  check_options(op, in);

  const ValueInfo result{DataType::float32, {batch, queries, width}};
  if (op.source == none) return {result};
  ValueInfo cache = in[1];
  cache.shape[2] = std::max(cache.shape[2], in.attribute("least_capacity", op.least_capacity));
  return {result, cache, cache};
}

void evaluate(const Context& context, const CachedAttention& op, Tensors in, Tensors out) {
  PlainCachedAttention(context, op, in, out).run();
}

int64_t multiply_adds(const CachedAttention& op, const Inputs& in, const Shape& output) {
  const int64_t keys = op.least_capacity > 0 ? Extent(op.least_capacity) : in[1].shape[2];
  return checked_mul(checked_mul(output.elements(), int64_t{2}),
                     op.window < 0 ? keys : std::min(keys, op.window));
}

Results infer(const Rotary& /*op*/, const Inputs& in) {
  in.expect(3);
  check_floats(in);
  check_rank(in[0], 4);
  const Extents& shape = in[0].shape;
  check_angles(in[1], in[2], 4, shape[3]);
  check_broadcasts(in[1], {shape[0], shape[1], shape[2], in[1].shape[3]});
  return {in[0]};
}

void evaluate(const Context& context, const Rotary& op, Tensors in, Tensors out) {
  std::vector<double> heads = load_all<double>(context, in[0]);
  const std::vector<double> cos = load_all<double>(context, in[1]);
  const std::vector<double> sin = load_all<double>(context, in[2]);
  const Shape& shape = in[0].shape();
  const Shape& angles = in[1].shape();
  Cursor rows =
      Cursor::broadcast({angles[0], angles[1], angles[2]}, {shape[0], shape[1], shape[2]});
  for (size_t first = 0; first < heads.size(); first += shape[3]) {
    const int64_t offset = rows.next() * angles[3];
    turn_pairs(&heads[first], cos.data() + offset, sin.data() + offset, angles[3],
               op.adjacent_pairs);
  }
  store_all(context, out[0], heads);
}

Family cached_attention_family() {
  return family_of<CachedAttention, Rotary>();
}

}  // namespace ulna::op
