#include "generation/language_model.hpp"

#include <algorithm>
#include <utility>

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "memory/allocation.hpp"

namespace ulna {
namespace {

/// Enough rows for matrix products to reach their speed, and few enough for a small arena.
constexpr int64_t chunk_tokens = 256;

Model load_runnable(const Folder& folder, const std::filesystem::path& path,
                    const LoadOptions& options) {
  Model model = folder.files.load(path, options);
  ModelAccess::check_runnable(model);
  check_supported(ModelAccess::code(model).flow.variables().empty(),
                  "{}: a generator can't run a model that has variables; use a session",
                  path.string());
  return model;
}

Model load_encoder(const Folder& folder, const LoadOptions& options) {
  Model encoder = load_runnable(folder, folder.encoder, options);
  const auto is_mask = [&](const TensorSpec& spec) { return spec.name == folder.mask_name; };
  const auto inputs = encoder.inputs();
  check_supported(!inputs.empty() && !is_mask(inputs.front()) &&
                      std::ranges::all_of(inputs.subspan(1), is_mask) && !encoder.outputs().empty(),
                  "{}: Ulna supports only an encoder that takes one input, and then its mask",
                  folder.encoder.string());
  return encoder;
}

/// Does `work`, and names the model in any error.
template <class Work>
auto about(const Model& model, const Work& work) try {
  return work();
} catch (...) {
  rethrow_at(ModelAccess::name(model));
}

Tensor tensor_of(const Context& context, TensorInfo info, std::span<const int64_t> values) {
  Tensor tensor = uninitialised_tensor(context, std::move(info));
  store_elements(tensor.type(), values, tensor.mutable_bytes().data());
  return tensor;
}

}  // namespace

LanguageModel::LanguageModel(const Context& context, Folder folder, Options options,
                             const LoadOptions& load, CallLimits limits)
    : folder_(std::move(folder)),
      options_(std::move(options)),
      limits_(std::move(limits)),
      decoder_(load_runnable(folder_, folder_.decoder, load)),
      caches_(about(decoder_, [&] { return find_caches(decoder_, folder_); })),
      rotary_switch_(about(decoder_, [&] { return find_rotary_switch(context, decoder_); })),
      context_length_(folder_.context_length),
      variables_(context, ModelAccess::code(decoder_)) {
  // A graph that was traced on a short prompt has only the short rotary embedding.
  if (folder_.short_context_length && !rotary_switch_) {
    context_length_ = std::min(context_length_, *folder_.short_context_length);
  }
  if (!folder_.encoder.empty()) {
    encoder_ = load_encoder(folder_, load);
    encoding_ = std::make_shared<Engine>(context, *encoder_, options_, limits_);
  }
  later_ = prepare(context, decoder_, false);
  if (!folder_.first_decoder.empty()) {
    first_ = prepare(context, load_runnable(folder_, folder_.first_decoder, load), true);
  } else if (is_merged(decoder_)) {
    first_ = prepare(context, decoder_, true);
  }
  check_supported(!encoder_ || first_,
                  "{}: this decoder can't both start and continue; give decoder_model_merged.onnx",
                  folder_.decoder.string());
  for (const auto& [position, token] : folder_.rules.forced) {
    check_model(token < vocabulary_size(),
                "{}: it forces token {}, which is outside the vocabulary; export the model again",
                folder_.configurations.back().string(), token);
  }
}

LanguageModel::Runner LanguageModel::prepare(const Context& context, const Model& decoder,
                                             bool is_first) const {
  return about(decoder, [&] {
    DecoderGraph graph = DecoderGraph::of(decoder, folder_, caches_, is_first);
    check_supported(!caches_.empty(),
                    "it has no key-value cache; export it with a task that ends in -with-past");
    auto engine = std::make_shared<Engine>(context, graph.model, options_, limits_);
    return Runner{std::move(graph), std::move(engine)};
  });
}

std::vector<std::filesystem::path> LanguageModel::files() const {
  if (folder_.files.saved() != nullptr) return decoder_.files();
  std::vector<std::filesystem::path> all = folder_.configurations;
  const auto add = [&](const Model& model) {
    std::ranges::copy(model.files(), std::back_inserter(all));
  };
  add(decoder_);
  if (!folder_.first_decoder.empty()) add(first_->graph.model);
  if (encoder_) add(*encoder_);
  return all;
}

saved::Package LanguageModel::package() const {
  if (const OpenPackage* saved = folder_.files.saved()) return saved->package;
  saved::Package package{.main = folder_.decoder.filename().string(), .is_folder = true};
  add_to_package(package, package.main, decoder_);
  if (!folder_.first_decoder.empty())
    add_to_package(package, folder_.first_decoder.filename(), first_->graph.model);
  if (encoder_) add_to_package(package, folder_.encoder.filename(), *encoder_);

  constexpr int64_t most_bytes = int64_t{1} << 30;
  const std::filesystem::path& own = folder_.configurations.front();
  package.add(own.filename(), folder_.files.read(own, most_bytes));
  for (const char* name :
       {"generation_config.json", "preprocessor_config.json", "tokenizer.json",
        "tokenizer_config.json", "special_tokens_map.json", "chat_template.jinja",
        "chat_template.json", "additional_chat_templates/default.jinja"}) {
    const std::filesystem::path path = own.parent_path() / name;
    if (folder_.files.has(path)) package.add(name, folder_.files.read(path, most_bytes));
  }
  return package;
}

int64_t LanguageModel::chunk(int64_t past, int64_t length) const {
  // A graph that is only for runs with a past was traced on one token, and has no causal mask.
  if (first_) return past == 0 ? length : 1;
  // The graph chooses its rotary embedding by the length that it sees.
  const int64_t least = is_long(length) ? *rotary_switch_ + 1 - past : 0;
  return std::min(length - past, std::max(chunk_tokens, least));
}

int64_t LanguageModel::capacity_for(int64_t length, int64_t outgrown) const {
  constexpr int64_t granule = 256;
  const int64_t wanted =
      std::max((length + granule / 2) / granule * granule + granule, 2 * outgrown);
  return std::min(wanted, context_length_);
}

TensorInfo LanguageModel::describe_input(const DecoderGraph& graph, size_t input,
                                         const RunExtents& extents) const {
  using Input = DecoderGraph::Input;
  const TensorInfo& declared = graph.model.inputs()[input].info;
  const DataType type = declared.type;
  switch (graph.feeds[input].input) {
    case Input::tokens:
    case Input::positions: return {type, {1, extents.count}};
    case Input::mask: return {type, {1, extents.past + extents.count}};
    case Input::cache_positions: return {type, {extents.count}};
    case Input::logit_count: return {type, Shape::filled(declared.shape.rank(), 1)};
    case Input::encoded: return {type, {1, extents.encoded, extents.encoded_width}};
    case Input::encoded_mask: return {type, {1, extents.encoded}};
    case Input::cache: break;
  }
  return caches_[graph.feeds[input].cache].info_at(extents.past, extents);
}

Options LanguageModel::options_for(const DecoderGraph& graph, const RunExtents& extents) const {
  Options options = options_;
  for (size_t i = 0; i < graph.feeds.size(); ++i) {
    options.shapes[graph.model.inputs()[i].name] = describe_input(graph, i, extents).shape;
  }
  return options;
}

void LanguageModel::decode(const Context& context, int64_t past, const RunRequest& request) {
  const Model& model = runner(past).graph.model;
  about(model, [&] { check_inputs(model.inputs(), request.inputs); });
  runner(past).engine->interpret(context, request, variables_);
}

bool LanguageModel::encodes_tokens() const {
  return encoder_ && encoder_->inputs().front().name == folder_.tokens_name;
}

Tensor LanguageModel::encode(const Context& context, std::span<const Token> tokens) {
  const std::vector<int64_t> wide(tokens.begin(), tokens.end());
  const DataType type = encoder_->inputs().front().info.type;
  return encode(context, tensor_of(context, {type, {1, std::ssize(wide)}}, wide));
}

Tensor LanguageModel::encode(const Context& context, const Tensor& input) {
  const std::span<const TensorSpec> specs = encoder_->inputs();
  std::vector inputs{input};
  check_inputs(specs.first(1), inputs);
  check_argument(input.shape().rank() > 1 && input.shape()[0] == 1 && input.size() > 0,
                 "the encoder takes a batch of one item, which isn't empty, but got {}",
                 input.shape());
  if (specs.size() > 1) {
    const std::vector<int64_t> ones(input.shape()[1], 1);
    inputs.push_back(tensor_of(context, {specs[1].info.type, {1, std::ssize(ones)}}, ones));
    check_inputs(specs, inputs);
  }
  Tensor encoded = encoding_->interpret(context, {.inputs = inputs}, variables_).front();
  check_supported(encoded.shape().rank() == 3, "{}: its result is {}, not [1, length, width]",
                  folder_.encoder.string(), encoded.shape());
  return encoded;
}

}  // namespace ulna
