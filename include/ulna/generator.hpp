#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <iterator>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include <ulna/export.hpp>
#include <ulna/model.hpp>
#include <ulna/options.hpp>
#include <ulna/report.hpp>
#include <ulna/session.hpp>
#include <ulna/tensor.hpp>

namespace ulna {

/// An index into a language model's vocabulary.
using Token = int32_t;

/// How the next token is chosen from the logits. By default it is the likeliest. The penalty
/// applies first, and then the temperature, `top_k` and `top_p`.
struct SamplingOptions {
  /// Divides the logits, and 0 takes the likeliest token. Without it, it is 1 if `top_k` or `top_p`
  /// is set, and else 0.
  std::optional<double> temperature{};
  /// Draw from only this many of the likeliest tokens. Zero means all.
  int64_t top_k = 0;
  /// Draw from only the fewest tokens whose probabilities add up to this.
  double top_p = 1;
  /// For each token in the history, divides a positive logit, and multiplies a negative one.
  double repetition_penalty = 1;
  /// With the same logits, a seed gives the same tokens on every platform. By default it is random.
  std::optional<uint64_t> seed{};
};

struct GenerateOptions {
  /// The most tokens to give.
  std::optional<int64_t> max_tokens{};
  /// Each of these is given, and then ends the generation. By default they are the model's end
  /// tokens, and an empty list means none.
  std::optional<std::vector<Token>> stop{};
  SamplingOptions sampling{};
};

/// The tokens of one call to `Generator::generate`, each computed when it is asked for. It may
/// outlive its generator.
class ULNA_API Generation {
 public:
  /// Nothing after the last token, or after an error. Throws if the generator has been cancelled,
  /// if its context is full, or if anything else has changed its history.
  std::optional<Token> next();

  /// For a range-based `for`.
  class Iterator {
   public:
    using value_type = Token;
    using difference_type = std::ptrdiff_t;

    explicit Iterator(Generation& source) : source_(&source), token_(source.next()) {}
    Token operator*() const { return token_.value(); }
    Iterator& operator++() {
      token_ = source_->next();
      return *this;
    }
    void operator++(int) { ++*this; }
    bool operator==(std::default_sentinel_t /*end*/) const { return !token_; }

   private:
    Generation* source_;
    std::optional<Token> token_;
  };
  Iterator begin() { return Iterator(*this); }
  std::default_sentinel_t end() const { return {}; }

 private:
  friend class Generator;
  struct State;
  explicit Generation(std::shared_ptr<State> state);
  std::shared_ptr<State> state_;
};

/// Runs a language model token by token. Its history holds every token that it was given or gave,
/// and its key-value cache spares the model from reading those again. Threads take turns with it.
///
/// A call that is refused changes nothing. If one is cancelled, or fails later, its tokens stay in
/// the history, and the next call reads whatever is still unread.
class ULNA_API Generator {
 public:
  /// Loads a folder from ONNX Runtime GenAI's builder or from Optimum. If it holds several models,
  /// `folder` may name the ONNX file to use.
  explicit Generator(const std::filesystem::path& folder, Options options = {},
                     const LoadOptions& load = {});
  Generator(Generator&&) noexcept;
  Generator& operator=(Generator&&) noexcept;
  ~Generator();

  /// Adds `prompt` to the history, and gives the tokens that follow. It may be empty. If the model
  /// has an encoder of text that hasn't run yet, the prompt goes to `encode` instead.
  Generation generate(std::span<const Token> prompt, const GenerateOptions& options = {});
  /// Adds `tokens` to the history and reads them, but generates nothing.
  void append(std::span<const Token> tokens);
  /// The score of each token of the vocabulary as the next one, before any penalty or temperature.
  std::vector<float> logits();
  /// The history.
  std::vector<Token> tokens() const;
  /// Forgets the history after its first `length` tokens.
  void rewind(size_t length);
  /// Forgets the whole history, and what was encoded.
  void reset();
  /// Makes the calls that are under way, and the next step of an unfinished generation, throw
  /// `cancelled`. Any thread or signal handler may call this, and it doesn't wait.
  void cancel() const noexcept;

  /// For an encoder-decoder model: runs the encoder, and empties the history. If the decoder is
  /// then given no tokens, it begins with the model's start token.
  void encode(std::span<const Token> tokens);
  /// The same for an encoder that takes something else, such as a spectrogram.
  void encode(const Tensor& features);

  /// The most tokens that the history can hold.
  int64_t context_length() const noexcept;
  int64_t vocabulary_size() const noexcept;
  std::span<const Token> end_tokens() const noexcept;
  /// The options in force, as in a `Session`.
  const Options& options() const noexcept;
  /// The decoder, as its file has it.
  const Model& model() const noexcept;
  const std::optional<Model>& encoder() const noexcept;
  /// The configurations, models and weights that it was read from.
  std::vector<std::filesystem::path> files() const;

  /// Does what `append` does, and says where the time went.
  std::vector<ProfileEvent> profile(std::span<const Token> tokens);
  /// A session that is planned for the exact shapes of the first run that appending `count` tokens
  /// would make. Its `report` describes that run.
  Session session_for(size_t count) const;

 private:
  friend class Generation;
  friend ULNA_API void save(const Generator& generator, const std::filesystem::path& path);
  struct State;
  std::shared_ptr<State> state_;
};

}  // namespace ulna
