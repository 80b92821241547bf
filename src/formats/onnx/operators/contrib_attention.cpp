#include <algorithm>
#include <cmath>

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
  Term apply(const OnnxNode& node, Attending a, int64_t past, Term padding, Term bias) const {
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
    const int64_t batch = a.query.values.extent(0);
    const bool has_starts = padding.shape() == Shape{2 * batch};
    check_supported(
        has_starts || padding.shape() == Shape{batch} || padding.shape() == Shape{3 * batch + 2},
        "a mask of shape {} is not implemented", padding.shape());
    const Term key = node.iota(a.key.length(), padding.type());
    const Term before_end = key < padding.slice(0, 0, batch).along(0, 4);
    return has_starts ? before_end & (padding.slice(0, batch, batch).along(0, 4) <= key)
                      : before_end;
  }

  /// Each query sees the cache, and the new keys up to its own place. The last one sees all, even
  /// if there are more new keys than queries, as it does in ONNX Runtime. Empty if none is
  /// hidden.
  static Term earlier_keys(const OnnxNode& node, const Attending& a, int64_t past) {
    const int64_t queries = a.query.length();
    const int64_t keys = a.key.length();
    if (queries <= 1 || past + 1 >= keys) return {};
    const Term limits =
        (node.iota(queries - 1) + node.integer(past)).pad(0, 0, 1, static_cast<double>(keys));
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
      const int64_t width = widths_.empty() ? projected.extent(2) / 3 : widths_[index];
      const Term part = projected.slice(2, start, width);
      start += width;
      return SplitHeads::of(part, attention_.heads)
          .after(past && index > 0 ? past.at(0, index - 1) : Term());
    };
    const Attending a{next(0), next(1), next(2)};
    if (node.has_output(1)) {
      node.set_output(1, concat({a.key.planar().unsqueeze(0), a.value.planar().unsqueeze(0)}, 0));
    }
    return attention_.apply(node, a, past ? past.extent(3) : 0, padding, bias);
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
    const int64_t past = node.has_input(6) ? node.input(6).extent(2) : 0;
    return attention.apply(node, a, past, node.optional(4), node.optional(5));
  };
}

/// Causal attention over a cache, in which each sequence of the batch may have its own length.
class GroupQueryAttention {
 public:
  explicit GroupQueryAttention(NodeReader& reader)
      : query_heads_(reader.positive("num_heads")),
        shared_heads_(reader.positive("kv_num_heads")),
        window_(reader.integer("local_window_size", -1)),
        scale_(reader.real("scale", 0)),
        cap_(reader.real("softcap", 0)),
        rotary_(reader.flag("do_rotary")),
        adjacent_pairs_(reader.flag("rotary_interleaved")) {
    refuse_extensions(reader);
  }

  Term operator()(const OnnxNode& node) const {
    Attending a = split_heads(node);
    const int64_t queries = a.query.length();
    const int64_t total = node.known_integer(6);
    const Term last = node.input(5).cast(DataType::int64).reshape({a.query.values.extent(0), 1});
    // A first prompt starts at 0, whatever padding follows it.
    const bool is_prompt = total == queries;
    const Term start = is_prompt ? last.filled(last.shape(), 0) : last - (queries - 1);
    const Term key = node.iota(total);
    // The look-up fails for a length that doesn't suit the total.
    const Term positions = key.look_up(start + node.iota(queries));
    // A layer that shares another's cache brings no keys of its own.
    const bool appends = a.key.length() > 0;
    check_model(!appends || a.key.length() == queries, "it has {} new keys for {} queries",
                a.key.length(), queries);

    if (rotary_) {
      const Term turns = node.has_input(9) ? stated_positions(node, queries, is_prompt) : positions;
      const Term cos = node.input(7).look_up(turns);
      const Term sin = node.input(8).look_up(turns);
      a.query = rotate(a.query, cos, sin, adjacent_pairs_);
      if (appends) a.key = rotate(a.key, cos, sin, adjacent_pairs_);
    }
    const Term places = positions.unsqueeze(1).unsqueeze(3);
    a.key = store(node, 1, a.key, places, total);
    a.value = store(node, 2, a.value, places, total);

    Term allowed = key <= places.apply(BinaryKind::minimum, last.along(0, 4));
    if (window_ >= 0) allowed = allowed & (places - key < node.integer(window_));
    a.mask = mask_unless(allowed, node.optional(10), a);
    return attend(a);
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
    for (const std::string_view name : {"kv_cache_bit_width", "qk_output", "sliding_window_cache"})
      reader.expect(name, 0);
    for (const std::string_view name : {"k_quant_type", "v_quant_type"}) {
      if (const std::string_view type = reader.string(name, "NONE"); type != "NONE")
        reader.refuse_value(name, type);
    }
    check_supported(reader.integer("smooth_softmax", 0) != 1, "smooth_softmax = 1");
    // These matter only to the norms, which are refused.
    for (const std::string_view name : {"k_norm_epsilon", "q_norm_epsilon", "qk_norm_epsilon"})
      reader.ignore(name);
  }

  /// In a first prompt, every sequence counts up from the very first of the position_ids.
  static Term stated_positions(const OnnxNode& node, int64_t queries, bool is_prompt) {
    const Term stated = node.input(9);
    lower::require_rank(stated.shape(), 2, "position_ids");
    if (is_prompt) return stated.slice(0, 0, 1).slice(1, 0, 1) + node.iota(queries);
    check_supported(stated.extent(0) == 1 || stated.extent(1) == queries,
                    "position_ids of shape {} for {} queries is not implemented", stated.shape(),
                    queries);
    return stated.slice(1, 0, queries);
  }

  Attending split_heads(const OnnxNode& node) const {
    lower::require_rank(node.input(0).shape(), 3, "the query");
    if (node.has_input(1)) {
      return {SplitHeads::of(node.input(0), query_heads_),
              SplitHeads::of(node.input(1), shared_heads_),
              SplitHeads::of(node.input(2), shared_heads_),
              {},
              scale_,
              cap_};
    }
    const Term all = SplitHeads::of(node.input(0), query_heads_ + 2 * shared_heads_).values;
    const auto part = [&](int64_t first, int64_t count) {
      return SplitHeads{all.slice(2, first, count), true};
    };
    return {part(0, query_heads_),
            part(query_heads_, shared_heads_),
            part(query_heads_ + shared_heads_, shared_heads_),
            {},
            scale_,
            cap_};
  }

  /// Writes new keys or values into their cache, which is `output`, and gives its first `total`.
  static SplitHeads store(const OnnxNode& node, int output, const SplitHeads& fresh, Term places,
                          int64_t total) {
    const Term update = fresh.planar();
    Term cache = node.has_input(output + 2) ? node.input(output + 2) : update.slice(2, 0, 0);
    cache = cache.pad(2, 0, std::max<int64_t>(total - cache.extent(2), 0));
    if (fresh.length() > 0) {
      cache =
          cache.apply(op::ScatterElements{.axis = 2}, {places.broadcast(update.shape()), update});
    }
    node.set_output(output, cache);
    return {cache.slice(2, 0, total)};
  }

  int64_t query_heads_;
  int64_t shared_heads_;
  int64_t window_;
  float scale_;
  float cap_;
  bool rotary_;
  bool adjacent_pairs_;
};

Lower contrib_rotary_embedding(NodeReader& reader) {
  const bool adjacent = reader.flag("interleaved");
  const int64_t stated_heads = reader.integer("num_heads", 0);
  const int64_t turned = reader.integer("rotary_embedding_dim", 0);
  reader.expect("is_packed_batching", 0);
  check_supported(reader.real("scale", 1) == 1, "a scale other than 1");
  return [=](const OnnxNode& node) {
    const Term x = node.input(0);
    const int64_t pairs = turned > 0 ? turned / 2 : node.input(2).extent(1);
    check_model(pairs > 0, "it has no angles");
    const SplitHeads heads =
        SplitHeads::of(x, stated_heads > 0 ? stated_heads : x.extent(-1) / 2 / pairs);
    Term positions = node.input(1);
    // A single position is that of the first token.
    if (positions.elements() == 1)
      positions = positions.reshape({1, 1}) + node.iota(heads.length());
    const auto table = [&](int index) {
      return node.input(index).slice(1, 0, pairs).look_up(positions);
    };
    return rotate(heads, table(2), table(3), adjacent).values.reshape(x.shape());
  };
}

}  // namespace

std::vector<Rule> contrib_attention_rules() {
  return {
      Rule{"com.microsoft:Attention", 1, takes(2, 7).gives(2), attention}.except(
          "No do_rotary or shared buffer"),
      Rule{"com.microsoft:GroupQueryAttention", 1, takes(1, 17).gives(4),
           construct<GroupQueryAttention>}
          .except("Causal; no head sink, norms, output of scores, or sliding or quantised cache"),
      Rule{"com.microsoft:MultiHeadAttention", 1, takes(1, 10).gives(4), multi_head_attention}
          .except("No packed inputs, shared buffer or output of scores"),
      Rule{"com.microsoft:QAttention", 1, takes(5, 9).gives(2), q_attention}.except(
          "No do_rotary or shared buffer"),
      Rule{"com.microsoft:RotaryEmbedding", 1, takes(4), contrib_rotary_embedding}.except(
          "No packed batches"),
  };
}

}  // namespace ulna::onnx
