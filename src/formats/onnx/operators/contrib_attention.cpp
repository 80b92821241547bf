#include <algorithm>
#include <cmath>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"
#include "formats/onnx/operators/attention.hpp"
#include "formats/onnx/operators/products.hpp"
#include "formats/onnx/rules.hpp"
#include "graph/axes.hpp"

// The attention operators that ONNX Runtime's tools write.

namespace ulna::onnx {
namespace {

/// What Attention, QAttention and MultiHeadAttention have in common.
struct MaskedAttention {
  explicit MaskedAttention(NodeReader& reader)
      : heads(reader.positive("num_heads")),
        scale(reader.real("scale", 0)),
        penalty(reader.real("mask_filter_value", -10000)),
        causal(reader.flag("unidirectional")) {}

  /// `padding` and `bias` may be empty. The first `past` keys are from a cache.
  Term apply(const OnnxNode& node, Attending a, Extent past, Term padding, Term bias) const {
    const Term like = a.query.values;
    const Term kept = unpadded(node, padding, a);
    if (kept) bias = bias + kept.select(like.scalar(0), like.scalar(penalty));
    a.mask = mask_unless(causal ? earlier_keys(node, a, past) : Term(), bias, a);
    if (kept) a.mask = without_outweighed_padding(a.mask, kept);
    a.scale = scale;
    return attend(a);
  }

  /// The keys that each query may see, from any of the forms that the padding takes. Empty if it
  /// hides none.
  static Term unpadded(const OnnxNode& node, Term padding, const Attending& a) {
    // Exporters write a mask of one column where the model has none.
    if (!padding || (padding.rank() == 2 && padding.extent(1) == 1)) return {};
    if (padding.rank() == 2) return (padding > 0).unsqueeze(1).unsqueeze(1);
    if (padding.rank() == 3) return (padding > 0).unsqueeze(1);
    // The lengths come first. The longest form goes on with offsets that only GPUs use.
    const Extent batch = a.query.values.extent(0);
    const bool has_starts = padding.shape() == Extents{2 * batch};
    check_supported(has_starts || padding.shape() == Extents{batch} ||
                        padding.shape() == Extents{3 * batch + 2},
                    "a mask of shape {} is not implemented", padding.shape());
    const Term key = node.iota(a.key.length(), padding.type());
    const Term before_end = key < padding.slice(0, 0, batch).along(0, 4);
    return has_starts ? before_end & (padding.slice(0, batch, batch).along(0, 4) <= key)
                      : before_end;
  }

  /// Each query sees the cache, and the new keys up to its own place. The last one sees all, even
  /// if there are more new keys than queries, as it does in ONNX Runtime. Empty if none is
  /// hidden.
  static Term earlier_keys(const OnnxNode& node, const Attending& a, Extent past) {
    const Extent queries = a.query.length();
    const Extent keys = a.key.length();
    if (queries <= 1 || past + 1 >= keys) return {};
    const Term limits =
        concat({node.iota(queries - 1) + node.integer(past), node.integer(keys).unsqueeze(0)}, 0);
    return node.iota(keys) <= limits.unsqueeze(1);
  }

  /// Padding is only penalised, so it still counts where the penalty is mild or a query has nothing
  /// else. Elsewhere its weight is 0, and masking it outright keeps out whatever it holds.
  static Term without_outweighed_padding(Term mask, Term kept) {
    constexpr double decisive_lead = 1000;
    const Term best = mask.reduce(ReduceKind::maximum, Axes::only(mask.axis(-1)));
    return kept.select(mask, (mask < best - decisive_lead).select(mask.scalar(-HUGE_VAL), mask));
  }

  int64_t heads;
  float scale;
  float penalty;
  bool causal;
};

/// Attention over the one projection that holds its queries, keys and values.
class PackedAttention {
 public:
  explicit PackedAttention(NodeReader& reader)
      : attention_(reader), widths_(reader.integers("qkv_hidden_sizes")) {
    reader.expect("do_rotary", 0);
    reader.expect("rotary_embedding_dim", 0);
    reader.expect("past_present_share_buffer", 0);
    check_model(widths_.empty() || widths_.size() == 3, "qkv_hidden_sizes should have 3 entries");
  }

  Term apply(const OnnxNode& node, Term projected, Term padding, Term past, Term bias) const {
    int64_t start = 0;
    const auto next = [&](int index) {
      const int64_t width = widths_.empty() ? projected.extent(2) / 3 : Extent(widths_[index]);
      const Term part = projected.slice(2, start, width);
      start += width;
      return SplitHeads::of(part, attention_.heads)
          .after(past && index > 0 ? past.at(0, index - 1) : Term());
    };
    const Attending a{next(0), next(1), next(2)};
    if (node.has_output(1)) {
      node.set_output(1, concat({a.key.planar().unsqueeze(0), a.value.planar().unsqueeze(0)}, 0));
    }
    return attention_.apply(node, a, past ? past.extent(3) : Extent(0), padding, bias);
  }

 private:
  MaskedAttention attention_;
  std::vector<int64_t> widths_;
};

Lower attention(NodeReader& reader) {
  reader.refuse_input(6, "past_sequence_length");
  return [packed = PackedAttention(reader)](const OnnxNode& node) {
    const Term projected = multiply_matrices({node.input(0), node.input(1), node.optional(2)});
    return packed.apply(node, projected, node.optional(3), node.optional(4), node.optional(5));
  };
}

Lower q_attention(NodeReader& reader) {
  return [packed = PackedAttention(reader)](const OnnxNode& node) {
    const Term sums =
        multiply_integers({node.input(0), node.optional(6)}, {node.input(1), node.optional(7)});
    const Term scale = node.input(3).widen() * node.input(4).widen();
    const Term projected =
        (sums.cast(DataType::float32) * scale).cast(node.input(2).type()) + node.input(2);
    return packed.apply(node, projected, node.optional(5), node.optional(8), {});
  };
}

Lower multi_head_attention(NodeReader& reader) {
  reader.refuse_input(8, "past_sequence_length");
  reader.refuse_input(9, "cache_indirection");
  reader.refuse_output(3, "qk");
  check_supported(reader.has_input(1) && reader.has_input(2), "packed queries, keys or values");
  return [attention = MaskedAttention(reader)](const OnnxNode& node) {
    lower::require_rank(node.input(0).shape(), 3, "the query");
    const auto heads = [&](int index) {
      Term x = node.input(index);
      // Keys and values that are already split into heads have had their bias.
      if (node.has_input(3) && x.rank() == 3) {
        x = x + node.input(3).slice(0, index * node.input(0).extent(2), x.extent(2));
      }
      return SplitHeads::of(x, attention.heads);
    };
    const Attending a{heads(0), heads(1).after(node.optional(6)), heads(2).after(node.optional(7))};
    if (node.has_output(1)) node.set_output(1, a.key.planar());
    if (node.has_output(2)) node.set_output(2, a.value.planar());
    const Extent past = node.has_input(6) ? node.input(6).extent(2) : Extent(0);
    return attention.apply(node, a, past, node.optional(4), node.optional(5));
  };
}

/// Causal attention over a cache, in which each sequence of the batch may have its own length.
class GroupQueryAttention {
 public:
  explicit GroupQueryAttention(NodeReader& reader)
      : op_{.heads = reader.positive("num_heads"),
            .groups = reader.positive("kv_num_heads"),
            .scale = reader.real("scale", 0),
            .cap = std::max(reader.real("softcap", 0), 0.0F),
            .window = std::max<int64_t>(reader.integer("local_window_size", -1), -1),
            .slides = reader.flag("sliding_window_cache"),
            .rotates = reader.flag("do_rotary"),
            .adjacent_pairs = reader.flag("rotary_interleaved"),
            .has_positions = reader.flag("do_rotary") && reader.has_input(9),
            .has_bias = reader.has_input(10)} {
    check_supported(!op_.slides || op_.window > 0, "sliding_window_cache = 1 without a window");
    refuse_extensions(reader);
  }

  Term operator()(const OnnxNode& node) const {
    const op::CachedAttention op = describe(node);
    const Term query = node.input(0);
    const auto past = [&](int index) {
      const Term cache = node.has_input(index)
                             ? node.input(index)
                             : query.filled({query.extent(0), op.groups, 0, op.depth}, 0);
      return cache.type() == DataType::float16 ? cache : cache.widen();
    };
    const auto wide = [&](int index, bool wanted) {
      return wanted ? node.input(index).widen() : Term();
    };
    const bool is_separate = op.source == op::CachedAttention::Source::separate;
    const Term last = node.input(5).cast(DataType::int32).reshape({query.extent(0)});
    const Extent total = op.slides ? Extent(0) : node.known_extent(6);
    const std::vector<Term> results = query.widen().apply_all(
        Op(op).with_extent("least_capacity", total),
        {past(3), past(4), last, wide(1, is_separate), wide(2, is_separate), wide(7, op.rotates),
         wide(8, op.rotates), op.has_positions ? stated_positions(node) : Term(),
         wide(10, op.has_bias)});
    for (int i = 1; i <= 2; ++i) {
      if (node.has_output(i))
        node.set_output(i, (results.size() > 1 ? results[i] : past(2 + i)).cast(query.type()));
    }
    return results[0].cast(query.type());
  }

 private:
  /// ONNX Runtime's optimiser writes every attribute out, so their defaults must be accepted.
  static void refuse_extensions(NodeReader& reader) {
    int index = 11;
    for (const std::string_view name :
         {"head_sink", "k_scale", "v_scale", "q_norm_weight", "k_norm_weight", "query_seqlens"}) {
      reader.refuse_input(index++, name);
    }
    reader.refuse_output(3, "output_qk");
    reader.expect("causal", 1);
    for (const std::string_view name : {"kv_cache_bit_width", "qk_output"}) reader.expect(name, 0);
    for (const std::string_view name : {"k_quant_type", "v_quant_type"}) {
      if (const std::string_view type = reader.string(name, "NONE"); type != "NONE")
        reader.refuse_value(name, type);
    }
    check_supported(reader.integer("smooth_softmax", 0) != 1, "smooth_softmax = 1");
    // These matter only to the norms, which are refused.
    for (const std::string_view name : {"k_norm_epsilon", "q_norm_epsilon", "qk_norm_epsilon"})
      reader.ignore(name);
  }

  /// The operator, with the attributes that depend on the inputs.
  op::CachedAttention describe(const OnnxNode& node) const {
    using enum op::CachedAttention::Source;
    lower::require_rank(node.input(0).shape(), 3, "the query");
    op::CachedAttention op = op_;
    // A layer that shares another's cache brings empty keys.
    op.source = !node.has_input(1) ? packed : node.input(1).extent(1) == 0 ? none : separate;
    const int64_t heads =
        op.source == packed ? checked_add(op.heads, checked_add(op.groups, op.groups)) : op.heads;
    op.depth = node.input(0).extent(2) / heads;
    if (op.scale == 0) op.scale = 1 / std::sqrt(static_cast<float>(op.depth));
    return op;
  }

  /// In a first prompt, every sequence counts up from the very first of the position_ids.
  static Term stated_positions(const OnnxNode& node) {
    const Term stated = node.input(9).cast(DataType::int64);
    const Extents shape{node.input(0).extent(0), node.input(0).extent(1)};
    const Extent queries = shape[1];
    lower::require_rank(stated.shape(), 2, "position_ids");
    if (node.known_extent(6) == queries)
      return (stated.slice(0, 0, 1).slice(1, 0, 1) + node.iota(queries)).broadcast(shape);
    check_supported(stated.extent(0) == 1 || stated.extent(1) == queries,
                    "position_ids of shape {} for {} queries is not implemented", stated.shape(),
                    queries);
    return stated.slice(1, 0, queries).broadcast(shape);
  }

  op::CachedAttention op_;
};

Lower contrib_rotary_embedding(NodeReader& reader) {
  const bool adjacent = reader.flag("interleaved");
  const int64_t stated_heads = reader.integer("num_heads", 0);
  const int64_t turned = reader.integer("rotary_embedding_dim", 0);
  reader.expect("is_packed_batching", 0);
  check_supported(reader.real("scale", 1) == 1, "a scale other than 1");
  return [=](const OnnxNode& node) {
    const Term x = node.input(0);
    const int64_t pairs = turned > 0 ? Extent(turned / 2) : node.input(2).extent(1);
    check_model(pairs > 0, "it has no angles");
    const SplitHeads heads =
        SplitHeads::of(x, stated_heads > 0 ? Extent(stated_heads) : x.extent(-1) / 2 / pairs);
    Term positions = node.input(1);
    // A single position is that of the first token.
    if (positions.elements() == 1)
      positions = positions.reshape({1, 1}) + node.iota(heads.length());
    const auto table = [&](int index) {
      return node.input(index).slice(1, 0, pairs).look_up(positions);
    };
    return rotate(heads, table(2), table(3), adjacent).reshape(x.shape());
  };
}

}  // namespace

std::vector<Rule> contrib_attention_rules() {
  return {
      Rule{"com.microsoft:Attention", 1, takes(2, 7).gives(2), attention}.except(
          "No do_rotary or shared buffer"),
      Rule{"com.microsoft:GroupQueryAttention", 1, takes(1, 17).gives(4),
           construct<GroupQueryAttention>}
          .except("Causal; no head sink, norms, output of scores, or quantised cache"),
      Rule{"com.microsoft:MultiHeadAttention", 1, takes(1, 10).gives(4), multi_head_attention}
          .except("No packed inputs, shared buffer or output of scores"),
      Rule{"com.microsoft:QAttention", 1, takes(5, 9).gives(2), q_attention}.except(
          "No do_rotary or shared buffer"),
      Rule{"com.microsoft:RotaryEmbedding", 1, takes(4), contrib_rotary_embedding}.except(
          "No packed batches"),
  };
}

}  // namespace ulna::onnx
