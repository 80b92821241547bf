#include "generation/decoder_graph.hpp"

#include <algorithm>
#include <array>
#include <map>

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "base/parse.hpp"
#include "graph/term.hpp"
#include "session/model_access.hpp"

namespace ulna {
namespace {

constexpr std::string_view branch_name = "use_cache_branch";

std::optional<size_t> index_named(std::span<const TensorSpec> specs, std::string_view name) {
  const auto found = std::ranges::find(specs, name, &TensorSpec::name);
  return found == specs.end() ? std::nullopt : std::optional<size_t>(found - specs.begin());
}

size_t required_output(const Model& model, const std::string& name) {
  const std::optional index = index_named(model.outputs(), name);
  check_supported(index.has_value(), "it has no output {}; export a whole language model",
                  quote(name));
  return *index;
}

/// The number that stands for the `%d` of `pattern` in `name`, if the rest is the same.
std::optional<int64_t> layer_in(std::string_view name, std::string_view pattern) {
  const std::string_view before = pattern.substr(0, pattern.find("%d"));
  const std::string_view after = pattern.substr(before.size() + 2);
  if (!name.starts_with(before)) return std::nullopt;
  name.remove_prefix(before.size());
  if (!name.ends_with(after)) return std::nullopt;
  name.remove_suffix(after.size());
  return parse_number<int64_t>(name);
}

/// GroupQueryAttention is told how many rows of its cache are in use. Any other operator would take
/// spare capacity for tokens.
bool allows_spare_capacity(const Traceable& code, Slot past, Slot present) {
  bool is_updated = false;
  for (const Instruction& step : code.program.instructions) {
    const SlotUses uses = slots_of(step);
    const bool reads_past = std::ranges::count(uses.reads, past) > 0;
    if (!reads_past && std::ranges::count(uses.reads, present) == 0) continue;
    if (uses.source < 0 || !code.names->nodes[uses.source].op.ends_with("GroupQueryAttention")) {
      return false;
    }
    is_updated |= reads_past && std::ranges::count(uses.writes, present) > 0;
  }
  return is_updated;
}

/// With a batch of one and no tokens.
TensorInfo empty_cache(const TensorSpec& spec, bool is_recurrent, const Folder& folder) {
  Shape shape = spec.info.shape;
  if (shape.rank() > 0 && shape[0] == free_extent) shape[0] = 1;
  if (!is_recurrent) {
    check_supported(shape.rank() == 4 && shape[0] == 1 && shape[token_axis] == free_extent,
                    "Ulna doesn't support the cache {} of shape {}; it must be [batch, heads, "
                    "tokens, head size], with any number of tokens",
                    quote(spec.name), spec.info.shape);
    if (shape[1] == free_extent) shape[1] = folder.key_value_heads.value_or(free_extent);
    if (shape[3] == free_extent) shape[3] = folder.head_size.value_or(free_extent);
    shape[token_axis] = 0;
  }
  check_model(spec.has_rank && std::ranges::count(shape, free_extent) == 0,
              "neither the graph nor the configuration gives every extent of the cache {}, "
              "which is {}; export the model again",
              quote(spec.name), spec.info.shape);
  return {spec.info.type, shape};
}

CacheSpec describe_cache(const Model& decoder, size_t input, const CacheNames& names, int64_t layer,
                         const Folder& folder) {
  using Holds = CacheNames::Holds;
  const TensorSpec& spec = decoder.inputs()[input];
  CacheSpec cache{.past = spec.name,
                  .present = names.present,
                  .info = empty_cache(spec, names.holds == Holds::recurrent_state, folder)};
  cache.present.replace(cache.present.find("%d"), 2, std::to_string(layer));
  const Traceable& code = ModelAccess::code(decoder);
  if (names.holds == Holds::recurrent_state) {
    cache.kind = CacheSpec::Kind::recurrent;
  } else if (names.holds == Holds::encoder_keys_or_values) {
    cache.kind = CacheSpec::Kind::encoder;
  } else if (allows_spare_capacity(code, code.program.inputs[input],
                                   code.program.outputs[required_output(decoder, cache.present)])) {
    cache.kind = CacheSpec::Kind::in_place;
  }
  return cache;
}

std::vector<DecoderGraph::Feed> find_feeds(std::span<const TensorSpec> inputs, const Folder& folder,
                                           std::span<const CacheSpec> caches) {
  std::map<std::string, DecoderGraph::Feed> known{
      {folder.tokens_name, {DecoderGraph::Input::tokens}},
      {folder.mask_name, {DecoderGraph::Input::mask}},
      {folder.positions_name, {DecoderGraph::Input::positions}},
      {"cache_position", {DecoderGraph::Input::cache_positions}},
      {"num_logits_to_keep", {DecoderGraph::Input::logit_count}}};
  const bool has_encoder = !folder.encoder.empty();
  if (has_encoder) {
    known["encoder_hidden_states"] = {DecoderGraph::Input::encoded};
    known["encoder_attention_mask"] = {DecoderGraph::Input::encoded_mask};
  }
  for (size_t i = 0; i < caches.size(); ++i) {
    if (has_encoder || caches[i].kind != CacheSpec::Kind::encoder) {
      known[caches[i].past] = {DecoderGraph::Input::cache, i};
    }
  }
  std::vector<DecoderGraph::Feed> feeds;
  std::vector<std::string> unknown;
  for (const TensorSpec& spec : inputs) {
    const auto found = known.find(spec.name);
    found == known.end() ? unknown.push_back(quote(spec.name)) : feeds.push_back(found->second);
  }
  check_supported(unknown.empty(),
                  "a generator has nothing to give for {}; export a model that takes only tokens, "
                  "their mask and positions, and a cache, or run this one in a session",
                  join(unknown));
  check_supported(index_named(inputs, folder.tokens_name).has_value(),
                  "it has no input {}; export a model that takes tokens",
                  quote(folder.tokens_name));
  return feeds;
}

/// Turns the input that chooses a merged decoder's branch into a constant.
void choose_branch(Program& program, bool has_past) {
  const std::optional index = index_named(program.input_specs, branch_name);
  if (!index) return;
  const Slot slot = program.inputs[*index];
  program.slots[index_of(slot)].initial = {
      {DataType::boolean, {1}},
      Constant::copy_of(std::as_bytes(std::span(&has_past, 1))),
      static_cast<int32_t>(slot)};
  program.inputs.erase(program.inputs.begin() + *index);
  program.input_specs.erase(program.input_specs.begin() + *index);
}

/// Only the last position says what comes next, and passes can then spare the others their work.
Slot add_last_logits(Program& program, Slot logits) {
  const auto lower = [](TracedNode& node) {
    const Term all(node.builder(), node.input(0));
    const Term last = all.slice(-2, all.extent(-2) - 1, 1).widen();
    node.set_output(0, last.reshape({1, 1, last.extent(-1)}));
  };
  const Slot last = program.add_slot("last logits");
  program.instructions.emplace_back(
      instruction::Compute{lower, {logits}, {last}, program.add_source({"Slice", "last logits"})});
  return last;
}

int64_t vocabulary_size_of(const TensorSpec& logits, const Folder& folder) {
  // The sampler's sums are exact up to this size.
  constexpr int64_t largest = int64_t{1} << 22;
  const bool is_declared = logits.has_rank && logits.info.shape.back() != free_extent;
  const int64_t size = is_declared ? logits.info.shape.back() : folder.vocabulary_size.value_or(0);
  check_model(size > 0,
              "the size of its vocabulary is unknown; add vocab_size to the configuration");
  check_supported(size <= largest, "its vocabulary has more than the {} tokens that Ulna allows",
                  largest);
  return size;
}

}  // namespace

TensorInfo CacheSpec::info_at(int64_t length, const RunExtents& extents) const {
  TensorInfo at = info;
  switch (kind) {
    case Kind::in_place: at.shape[token_axis] = extents.capacity; break;
    case Kind::concatenated: at.shape[token_axis] = length; break;
    case Kind::encoder: at.shape[token_axis] = length > 0 ? extents.encoded : 0; break;
    case Kind::recurrent: break;
  }
  return at;
}

std::vector<CacheSpec> find_caches(const Model& decoder, const Folder& folder) {
  std::vector<CacheSpec> caches;
  for (size_t i = 0; i < decoder.inputs().size(); ++i) {
    for (const CacheNames& names : folder.cache_names) {
      if (const std::optional layer = layer_in(decoder.inputs()[i].name, names.past)) {
        caches.push_back(describe_cache(decoder, i, names, *layer, folder));
        break;
      }
    }
  }
  return caches;
}

std::optional<int64_t> find_rotary_switch(const Context& context, const Model& decoder) {
  // The builder leaves it out of the configuration, but has always used one of these names.
  constexpr std::array<std::string_view, 3> comparisons{"/model/rope_caches_subgraph/Greater",
                                                        "/model/rotemb_caches_subgraph/Greater",
                                                        "/model/pos_ids_reformat/GreaterOrEqual"};
  const Traceable& code = ModelAccess::code(decoder);
  for (const Instruction& step : code.program.instructions) {
    const SlotUses uses = slots_of(step);
    if (uses.source < 0) continue;
    const SourceNode& node = code.names->nodes[uses.source];
    if (std::ranges::count(comparisons, node.name) == 0) continue;
    const bool has_length =
        uses.reads.size() == 2 && uses.reads[1] != Slot::none && code.flow.is_fixed(uses.reads[1]);
    const Tensor length =
        has_length ? code.program.initial(uses.reads[1]).tensor(context) : Tensor();
    check_supported(length.size() == 1,
                    "{} changes the rotary embedding at a length that isn't a constant", node);
    int64_t tokens = 0;
    load_elements(length.type(), length.bytes().data(), {&tokens, 1});
    return tokens;
  }
  return std::nullopt;
}

bool is_merged(const Model& decoder) {
  return index_named(decoder.inputs(), branch_name).has_value();
}

DecoderGraph DecoderGraph::of(const Model& decoder, const Folder& folder,
                              std::span<const CacheSpec> caches, bool is_first) {
  const Traceable& code = ModelAccess::code(decoder);
  Program program = code.program;
  program.names = *code.names;
  choose_branch(program, !is_first);
  std::vector<Feed> feeds = find_feeds(program.input_specs, folder, caches);

  const size_t logits = required_output(decoder, folder.logits_name);
  const int64_t vocabulary = vocabulary_size_of(decoder.outputs()[logits], folder);
  program.outputs = {add_last_logits(program, code.program.outputs[logits])};
  program.output_specs = {{folder.logits_name, {DataType::float32, {1, 1, vocabulary}}}};
  std::vector<size_t> presents;
  for (size_t i = 0; i < caches.size(); ++i) {
    if (caches[i].kind == CacheSpec::Kind::encoder && !is_first) continue;
    const size_t output = required_output(decoder, caches[i].present);
    program.outputs.push_back(code.program.outputs[output]);
    program.output_specs.push_back(decoder.outputs()[output]);
    presents.push_back(i);
  }
  return {ModelAccess::with_program(decoder, std::move(program)), std::move(feeds),
          std::move(presents), vocabulary};
}

}  // namespace ulna
