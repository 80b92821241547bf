#include "formats/onnx/operators/attention.hpp"

#include <array>
#include <cmath>

#include "base/fail.hpp"
#include "formats/onnx/operators/products.hpp"
#include "formats/onnx/rules.hpp"
#include "graph/axes.hpp"

namespace ulna::onnx {
namespace {

float scale_or_default(float scale, int64_t depth) {
  return scale != 0 ? scale : 1 / std::sqrt(static_cast<float>(depth));
}

/// Gives each of `count` query heads its own copy of the head [B, G, ...] that it shares.
Term for_each_query_head(Term shared, int64_t count) {
  const Extents& shape = shared.shape();
  check_model(shape[1] > 0 && count % shape[1] == 0, "{} heads can't share {}", count, shape[1]);
  if (shape[1] == count) return shared;
  return shared.unsqueeze(2)
      .broadcast({shape[0], shape[1], count / shape[1], shape[2], shape[3]})
      .reshape({shape[0], count, shape[2], shape[3]});
}

Term attend_whole(const Attending& a, float scale) {
  const bool both = a.key.interleaved && a.value.interleaved;
  op::Attention op{scale, a.query.interleaved, both, a.query.interleaved};
  if (a.mask) {
    op.masked_below = op::Attention::additive_mask_limit;
    op.zero_masked_rows = true;
  }
  return a.query.values.apply(
      op, {both ? a.key.values : a.key.planar(), both ? a.value.values : a.value.planar(), a.mask});
}

Scores score_in_steps(const Attending& a, float scale) {
  const Term keys = for_each_query_head(a.key.planar(), a.query.count());
  const double root = std::sqrt(std::abs(scale));
  const Term scaled = project(a.query.planar() * std::copysign(root, scale), keys * root);
  const Term capped = a.cap > 0 ? (scaled / a.cap).apply(UnaryKind::tanh) * a.cap : scaled;
  if (!a.mask) return {scaled, capped, capped, capped.apply(op::Softmax{3})};

  const Term masks = a.mask.widen() < op::Attention::additive_mask_limit;
  const Term masked = masks.select(a.mask, capped + a.mask);
  const Term sees_nothing = masked.reduce(ReduceKind::maximum, Axes::only(3)).equals(-HUGE_VAL);
  return {scaled, capped, masked,
          sees_nothing.select(masked.scalar(0), masked.apply(op::Softmax{3}))};
}

/// Sums the values by scores that are already known. They go to the core operator as its mask,
/// over queries and keys of zeros, since only it can leave masked values out.
Term attend_by_scores(Attending a, Term scores) {
  for (SplitHeads* heads : {&a.query, &a.key}) {
    Extents shape = heads->values.shape();
    shape[3] = 1;
    heads->values = scores.filled(shape, 0);
  }
  a.mask = scores;
  return attend_whole(a, 1);
}

class Attention {
 public:
  explicit Attention(NodeReader& reader)
      : query_heads_(reader.integer("q_num_heads", 0)),
        shared_heads_(reader.integer("kv_num_heads", 0)),
        scale_(reader.real("scale", 0)),
        cap_(reader.real("softcap", 0)),
        left_window_(read_window(reader, "left_window_size")),
        right_window_(read_window(reader, "right_window_size")),
        reported_(reader.integer("qk_matmul_output_mode", 0)),
        doubles_(reader.type("softmax_precision") == DataType::float64) {
    check_supported(reported_ >= 0 && reported_ <= 3, "qk_matmul_output_mode = {}", reported_);
    check_supported(scale_ != 0 || !reader.has("scale"), "scale = 0");
    if (reader.flag("is_causal")) right_window_ = 0;
  }

  Term operator()(const OnnxNode& node) const {
    Attending a{SplitHeads::of(node.input(0), query_heads_),
                SplitHeads::of(node.input(1), shared_heads_).after(node.optional(4)),
                SplitHeads::of(node.input(2), shared_heads_).after(node.optional(5)),
                {},
                scale_,
                cap_};
    if (node.has_output(1)) node.set_output(1, a.key.planar());
    if (node.has_output(2)) node.set_output(2, a.value.planar());

    const DataType type = node.input(0).type();
    for (SplitHeads* heads : {&a.query, &a.key, &a.value}) {
      heads->values = heads->values.cast(doubles_ ? DataType::float64 : type);
    }
    a.mask = mask_unless(visible_keys(node, a), bias(node, a), a);
    if (!node.has_output(3)) return attend(a).cast(type);

    Scores scores;
    const Term y = attend(a, &scores);
    const std::array steps{scores.scaled, scores.capped, scores.masked, scores.normalized};
    node.set_output(3, steps[reported_].cast(type));
    return y.cast(type);
  }

 private:
  static std::optional<int64_t> read_window(NodeReader& reader, std::string_view name) {
    const int64_t size = reader.version() >= 25 ? reader.integer(name, -1) : -1;
    check_model(size >= -1, "its attribute {:?} can't be {}", name, size);
    return size >= 0 ? std::optional(size) : std::nullopt;
  }

  /// Which keys each query may see, by their places alone. Empty if they all see all.
  Term visible_keys(const OnnxNode& node, const Attending& a) const {
    const Extent queries = a.query.length();
    const Extent keys = a.key.length();
    const Extent past = node.has_input(4) ? node.input(4).extent(2) : Extent(0);
    const Term lengths = node.has_input(6) ? node.input(6).along(0, 4) : Term();
    Term visible = lengths ? node.iota(keys) < lengths : Term();
    const bool limits_right = right_window_ && (lengths || *right_window_ < keys - 1 - past);
    if (!left_window_ && !limits_right) return visible;

    // In a cache that is kept outside the node, the last query is at the last key in use.
    const Term start =
        lengths && !node.has_input(4) ? lengths - node.integer(queries) : node.integer(past);
    const Term ahead = node.iota(keys) - (start + node.iota(queries).unsqueeze(1));
    if (left_window_) visible = visible & (node.integer(-*left_window_) <= ahead);
    if (limits_right) visible = visible & (ahead <= node.integer(*right_window_));
    return visible;
  }

  /// The node's own mask, as numbers to add. Empty if it has none.
  static Term bias(const OnnxNode& node, const Attending& a) {
    if (!node.has_input(3)) return {};
    const Term given = node.input(3);
    const Term numbers = given.type() == DataType::boolean ? mask_unless(given, {}, a)
                                                           : given.cast(a.query.values.type());
    const Extent missing = given.rank() > 0 ? a.key.length() - given.extent(-1) : Extent(0);
    return missing > 0 ? numbers.pad(-1, 0, missing, -HUGE_VAL) : numbers;
  }

  int64_t query_heads_;
  int64_t shared_heads_;
  float scale_;
  float cap_;
  /// How many keys before and after its own place a query may see. None stands for all.
  std::optional<int64_t> left_window_;
  std::optional<int64_t> right_window_;
  int64_t reported_;
  bool doubles_;
};

Lower rotary_embedding(NodeReader& reader) {
  const bool adjacent = reader.flag("interleaved");
  const int64_t count = reader.integer("num_heads", 0);
  const int64_t turned = reader.integer("rotary_embedding_dim", 0);
  return [=](const OnnxNode& node) {
    const SplitHeads heads = SplitHeads::of(node.input(0), count);
    const int64_t pairs = (turned != 0 ? Extent(turned) : heads.values.extent(3)) / 2;
    const auto table = [&](int index) {
      const Term cache = node.input(index).slice(-1, 0, pairs);
      return node.has_input(3) ? cache.gather(0, node.input(3)) : cache;
    };
    return rotate(heads, table(1), table(2), adjacent).reshape(node.input(0).shape());
  };
}

/// A recurrence over a state [B, G, D, E] that gathers the products of keys and values.
class LinearAttention {
 public:
  explicit LinearAttention(NodeReader& reader)
      : query_heads_(reader.positive("q_num_heads")),
        shared_heads_(reader.positive("kv_num_heads")),
        value_heads_(reader.integer("v_num_heads", 0)),
        scale_(reader.real("scale", 0)) {
    check_model(value_heads_ == 0 || (value_heads_ > 0 && query_heads_ == shared_heads_ &&
                                      value_heads_ % shared_heads_ == 0),
                "v_num_heads = {} doesn't suit its other heads", value_heads_);
    // A hint for parallel implementations.
    reader.ignore("chunk_size");
    const auto [decays, corrects] =
        reader.choice<std::pair<bool, bool>>("update_rule", {{"gated_delta", {true, true}},
                                                             {"gated", {true, false}},
                                                             {"delta", {false, true}},
                                                             {"linear", {false, false}}});
    check_model(reader.has_input(4) == decays && reader.has_input(5) == corrects,
                "its decay and beta inputs don't suit its update_rule");
  }

  Term operator()(const OnnxNode& node) const {
    const auto heads = [&](int index, int64_t count) {
      if (!node.has_input(index)) return Term();
      lower::require_rank(node.input(index).shape(), 3, "a query, key, value or decay");
      return SplitHeads::of(node.input(index).widen(), count).values;
    };
    const int64_t state_heads = value_heads_ > 0 ? value_heads_ : shared_heads_;
    const auto for_each_state = [&](Term x) {
      if (state_heads == shared_heads_) return x;
      return x.gather(2, node.iota(state_heads) / node.integer(state_heads / shared_heads_));
    };
    const Term queries = for_each_state(heads(0, query_heads_));
    const Term keys = for_each_state(heads(1, shared_heads_));
    const Term values = heads(2, state_heads);
    const Term decays = heads(4, state_heads);
    const Term rates = node.has_input(5) ? node.input(5).widen() : Term();
    const Extents shape = queries.shape();
    const Term first = node.has_input(3)
                           ? node.input(3).widen()
                           : queries.filled({shape[0], state_heads, shape[3], values.extent(3)}, 0);
    const auto advance = [&](Term state, Extent start, Extent count) {
      const auto tokens = [&](Term x) { return x ? x.slice(1, start, count) : x; };
      return tokens(queries).apply_all(
          op::LinearAttention{scale_or_default(scale_, shape[3]), node.has_input(4)},
          {tokens(keys), tokens(values), state, tokens(decays), tokens(rates)});
    };
    const std::vector<Term> results = advance(first, 0, shape[1]);
    const DataType state_type = node.input(node.has_input(3) ? 3 : 0).type();
    node.set_output(1, results[1].cast(state_type));
    if (node.has_output(2)) {
      std::vector<Term> states{first.unsqueeze(1)};
      for (int64_t token = 0, count = shape[1]; token < count; ++token)
        states.push_back(advance(states.back().squeeze(1), token, 1)[1].unsqueeze(1));
      node.set_output(2, concat(states, 1).slice(1, 1, shape[1]).cast(state_type));
    }
    return results[0]
        .reshape({shape[0], shape[1], shape[2] * values.extent(3)})
        .cast(node.input(0).type());
  }

 private:
  int64_t query_heads_;
  int64_t shared_heads_;
  /// If there are any, several share each query and key.
  int64_t value_heads_;
  float scale_;
};

}  // namespace

SplitHeads SplitHeads::of(Term x, int64_t count) {
  if (x.rank() == 4) return {x};
  lower::require_rank(x.shape(), 3, "a query, key or value");
  check_model(count > 0 && x.extent(2) % count == 0, "{} can't be split into {} heads", x.shape(),
              count);
  return {x.reshape({x.extent(0), x.extent(1), count, x.extent(2) / count}), true};
}

Term attend(const Attending& a, Scores* scores) {
  const float scale = scale_or_default(a.scale, a.query.values.extent(3));
  Term y;
  if (scores != nullptr || a.cap > 0) {
    const Scores steps = score_in_steps(a, scale);
    if (scores != nullptr) *scores = steps;
    y = attend_by_scores(a, steps.masked);
  } else {
    y = attend_whole(a, scale);
  }
  return a.query.interleaved ? y.reshape({y.extent(0), y.extent(1), y.shape().elements(2, 4)}) : y;
}

Term mask_unless(Term allowed, Term bias, const Attending& attending) {
  const Term like = attending.query.values;
  return allowed ? allowed.select(bias ? bias : like.scalar(0), like.scalar(-HUGE_VAL)) : bias;
}

Term rotate(const SplitHeads& heads, Term cos, Term sin, bool adjacent_pairs) {
  for (Term* table : {&cos, &sin}) {
    lower::require_rank(table->shape(), 3, "the angles for its positions");
    *table = table->unsqueeze(heads.interleaved ? 2 : 1);
  }
  return heads.values.apply(op::Rotary{adjacent_pairs}, {cos, sin});
}

std::vector<Rule> attention_rules() {
  return {
      {"Attention", 23, takes(3, 7).gives(4), construct<Attention>},
      {"LinearAttention", 27, takes(3, 6).gives(3), construct<LinearAttention>},
      {"RotaryEmbedding", 23, takes(3, 4), rotary_embedding},
  };
}

}  // namespace ulna::onnx
