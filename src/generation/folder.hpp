#pragma once

#include <cstdint>
#include <filesystem>
#include <optional>
#include <string>
#include <vector>

#include <ulna/generator.hpp>

#include "generation/folder_files.hpp"
#include "generation/token_rules.hpp"

namespace ulna {

/// The names of a cache's input and output in each layer, with `%d` for the layer's number.
struct CacheNames {
  enum class Holds { keys_or_values, encoder_keys_or_values, recurrent_state };

  std::string past;
  std::string present;
  Holds holds = Holds::keys_or_values;
};

/// What the configuration files in a language model's folder say.
struct Folder {
  /// Throws unless `path` is such a folder, an ONNX file in one, or a saved one.
  static Folder read(const std::filesystem::path& path, const LoadOptions& options);

  FolderFiles files{};
  std::vector<std::filesystem::path> configurations;
  std::filesystem::path decoder;
  /// Empty unless the run that has no past is in a file of its own.
  std::filesystem::path first_decoder;
  /// Empty if there is none.
  std::filesystem::path encoder;

  std::string tokens_name = "input_ids";
  std::string mask_name = "attention_mask";
  std::string positions_name = "position_ids";
  std::string logits_name = "logits";
  std::vector<CacheNames> cache_names;

  int64_t context_length = 0;
  /// Past this many tokens, the model's rotary embedding changes for every position.
  std::optional<int64_t> short_context_length;
  std::vector<Token> end_tokens;
  /// What the decoder of an encoder-decoder model begins with.
  std::optional<Token> start_token;
  TokenRules rules;

  // For extents that the graph leaves free.
  std::optional<int64_t> vocabulary_size;
  std::optional<int64_t> key_value_heads;
  std::optional<int64_t> head_size;
};

}  // namespace ulna
