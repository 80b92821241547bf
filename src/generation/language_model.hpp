#pragma once

#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <vector>

#include "generation/decoder_graph.hpp"
#include "generation/folder.hpp"
#include "session/engine.hpp"

namespace ulna {

/// A folder's graphs, ready to run under one memory limit. It holds nothing of a conversation.
class LanguageModel {
 public:
  LanguageModel(const Context& context, Folder folder, Options options, const LoadOptions& load,
                CallLimits limits);

  const Folder& folder() const { return folder_; }
  const Options& options() const { return options_; }
  const Model& decoder() const { return decoder_; }
  const std::optional<Model>& encoder() const { return encoder_; }
  std::vector<std::filesystem::path> files() const;
  /// Those, with what a tokeniser needs.
  saved::Package package() const;
  std::span<const CacheSpec> caches() const { return caches_; }
  int64_t vocabulary_size() const { return later_->graph.vocabulary_size; }
  int64_t context_length() const { return context_length_; }

  /// Whether a history of this length has the long rotary embedding of models such as Phi-3. It
  /// applies to every position, so keys that were cached under the other one are useless.
  bool is_long(int64_t length) const { return rotary_switch_ && length > *rotary_switch_; }
  /// How many tokens the run after `past` of them reads, on the way to `length`.
  int64_t chunk(int64_t past, int64_t length) const;
  /// Room for `length` tokens and more, in place of the capacity `outgrown`. A layer with a sliding
  /// window gets as much, so that it never evicts what a rewind or a cancelled run would need.
  int64_t capacity_for(int64_t length, int64_t outgrown) const;

  /// The graph of the run after `past` tokens.
  const DecoderGraph& graph(int64_t past) const { return runner(past).graph; }
  TensorInfo describe_input(const DecoderGraph& graph, size_t input,
                            const RunExtents& extents) const;
  /// The options with the shapes of a run.
  Options options_for(const DecoderGraph& graph, const RunExtents& extents) const;
  void decode(const Context& context, int64_t past, const RunRequest& request);

  bool encodes_tokens() const;
  /// The encoder's result, as `[1, length, width]`.
  Tensor encode(const Context& context, const Tensor& input);
  Tensor encode(const Context& context, std::span<const Token> tokens);

 private:
  struct Runner {
    DecoderGraph graph;
    std::shared_ptr<Engine> engine;
  };

  Runner prepare(const Context& context, const Model& decoder, bool is_first) const;
  const Runner& runner(int64_t past) const { return past == 0 && first_ ? *first_ : *later_; }

  Folder folder_;
  Options options_;
  CallLimits limits_;
  Model decoder_;
  std::optional<Model> encoder_;
  std::vector<CacheSpec> caches_;
  std::optional<int64_t> rotary_switch_;
  int64_t context_length_;
  /// Absent if `later_` also serves the run without a past.
  std::optional<Runner> first_;
  std::optional<Runner> later_;
  std::shared_ptr<Engine> encoding_;
  /// ONNX has none, but an engine asks for them.
  Variables variables_;
};

}  // namespace ulna
