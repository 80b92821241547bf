#pragma once

// A language model's folder, as `inspect`, `bench` and `profile` see it.

#include <cstdint>
#include <string>
#include <vector>

#include <ulna/generator.hpp>

#include "base/function_ref.hpp"
#include "commands.hpp"
#include "files/destinations.hpp"

namespace ulna::cli {

Generator load_generator(const ModelArguments& arguments);

/// Whether the arguments name a folder, or ask for what only a language model has.
bool is_language_model(const ModelArguments& arguments);

/// A part of a generation that has a plan of its own.
struct Phase {
  /// "encoder", "prompt" or "decode".
  std::string name;
  /// Such as "256 tokens".
  std::string work;
  /// Planned for its first run.
  const Session& session;
  /// Does it once more.
  FunctionRef<std::vector<ProfileEvent>()> profile;
};

/// A generation from a made-up prompt, whose content has no bearing on the time that it takes.
class Rehearsal {
 public:
  explicit Rehearsal(const ModelArguments& arguments);

  Generator& generator() { return generator_; }
  /// Protects the files that it reads.
  Destinations destinations() const;
  /// For an encoder, the positions that it reads.
  int64_t prompt_tokens() const { return prompt_tokens_; }
  int64_t decoded_tokens() const { return decoded_tokens_; }

  /// Starts afresh, and goes as far as the logits of the first new token.
  void read_prompt();
  /// Goes on from there by `decoded_tokens` steps.
  void decode();
  /// Visits the phase that the arguments name, or else all of them, in order.
  void for_each_phase(FunctionRef<void(const Phase&)> visit);

 private:
  void visit_encoder(FunctionRef<void(const Phase&)> visit) const;

  const ModelArguments& arguments_;
  Generator generator_;
  int64_t prompt_tokens_ = 0;
  int64_t decoded_tokens_ = 0;
  /// The decoder's, which for a model with an encoder is one token.
  std::vector<Token> prompt_;
  std::vector<Tensor> encoder_inputs_;
};

}  // namespace ulna::cli
