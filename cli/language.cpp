#include "language.hpp"

#include <algorithm>

#include <ulna/save.hpp>

#include "base/data_type.hpp"
#include "base/fail.hpp"
#include "inputs.hpp"

namespace ulna::cli {
namespace {

constexpr int64_t default_prompt_tokens = 256;
constexpr int64_t default_decoded_tokens = 64;

/// Ones serve as tokens, as their mask, and as features.
Tensor ones_for(const TensorSpec& spec, int64_t length) {
  Shape shape = spec.default_shape;
  if (shape.rank() > 1 && spec.info.shape[1] == free_extent) shape[1] = length;
  Tensor ones(spec.info.type, shape);
  store_elements(ones.type(), std::vector<int64_t>(ones.size(), 1), ones.mutable_bytes().data());
  return ones;
}

}  // namespace

Generator load_generator(const ModelArguments& arguments) {
  if (!arguments.inputs.empty() || !arguments.options.shapes.empty()) {
    throw UsageError(
        "a language model takes no input files or shapes; choose a length with --prompt-tokens");
  }
  warn_of_broken_plugins(arguments.options);
  Destinations destinations;
  claim_dumps(arguments.options, destinations);
  return Generator(arguments.path, arguments.options, arguments.load);
}

bool is_language_model(const ModelArguments& arguments) {
  const auto& [prompt_tokens, tokens, phase] = arguments.language;
  std::error_code unreadable;
  return prompt_tokens || tokens || phase ||
         std::filesystem::is_directory(arguments.path, unreadable) ||
         (arguments.load.member.empty() && is_saved_language_model(arguments.path));
}

Rehearsal::Rehearsal(const ModelArguments& arguments)
    : arguments_(arguments), generator_(load_generator(arguments)) {
  const LanguageArguments& wanted = arguments.language;
  const int64_t context = generator_.context_length();
  const std::optional<Model>& encoder = generator_.encoder();
  check_argument(encoder || wanted.phase != "encoder", "{} has no encoder", arguments.path);
  prompt_tokens_ =
      wanted.prompt_tokens.value_or(std::clamp<int64_t>(context / 2, 1, default_prompt_tokens));
  const int64_t length = encoder ? 1 : prompt_tokens_;
  // The prompt's logits give one more token, which takes no step.
  const int64_t room = context - length - 1;
  decoded_tokens_ = wanted.tokens.value_or(std::clamp<int64_t>(room, 1, default_decoded_tokens));
  check_argument(decoded_tokens_ <= room,
                 "{}: the context length is {} tokens, which is too few for a prompt of {} and {} "
                 "after it; lower --prompt-tokens or --tokens",
                 arguments.path, context, length, counted(decoded_tokens_, "step"));

  constexpr int64_t stride = 7919;
  for (int64_t i = 0; i < length; ++i) {
    prompt_.push_back(static_cast<Token>(i * stride % generator_.vocabulary_size()));
  }
  if (encoder) {
    for (const TensorSpec& spec : encoder->inputs())
      encoder_inputs_.push_back(ones_for(spec, prompt_tokens_));
    prompt_tokens_ = encoder_inputs_.front().shape().back();
  }
}

Destinations Rehearsal::destinations() const {
  Destinations destinations;
  for (const auto& path : generator_.files()) destinations.protect(path);
  for (const auto& path : arguments_.options.backend_paths) destinations.protect(path);
  return destinations;
}

void Rehearsal::read_prompt() {
  generator_.reset();
  if (generator_.encoder()) generator_.encode(encoder_inputs_.front());
  generator_.append(prompt_);
}

void Rehearsal::decode() {
  Generation generation =
      generator_.generate({}, {.max_tokens = decoded_tokens_ + 1, .stop = std::vector<Token>()});
  while (generation.next()) continue;
}

void Rehearsal::visit_encoder(FunctionRef<void(const Phase&)> visit) const {
  const Model& encoder = generator_.encoder().value();
  Options options = arguments_.options;
  for (size_t i = 0; i < encoder_inputs_.size(); ++i) {
    options.shapes[encoder.inputs()[i].name] = encoder_inputs_[i].shape();
  }
  const Session session(encoder, options);
  const auto profile = [&] { return session.profile(encoder_inputs_); };
  visit({"encoder", to_string(encoder_inputs_.front().info()), session, profile});
}

void Rehearsal::for_each_phase(FunctionRef<void(const Phase&)> visit) {
  const auto is_wanted = [&](const char* name) {
    return arguments_.language.phase.value_or(name) == name;
  };
  if (generator_.encoder()) {
    if (is_wanted("encoder")) visit_encoder(visit);
    generator_.encode(encoder_inputs_.front());
  }
  const size_t length = prompt_.size();
  if (is_wanted("prompt")) {
    const auto profile = [&] {
      generator_.rewind(0);
      return generator_.profile(prompt_);
    };
    visit({"prompt", counted(length, "token"), generator_.session_for(length), profile});
  }
  if (is_wanted("decode")) {
    if (generator_.tokens().empty()) generator_.append(prompt_);
    const auto profile = [&] {
      generator_.rewind(length);
      // Some caches have to be made again, which is no part of a step.
      generator_.append({});
      return generator_.profile(std::span(prompt_).last(1));
    };
    visit({"decode", text("1 token after {}", length), generator_.session_for(1), profile});
  }
}

}  // namespace ulna::cli
