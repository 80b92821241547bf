// The library that reads JSON is slow to compile, so only this file of the module has it.

#include "generation/folder.hpp"

#include <algorithm>
#include <initializer_list>
#include <limits>

#include <nlohmann/json.hpp>

#include "base/fail.hpp"
#include "base/text_files.hpp"
#include "os/input_file.hpp"
#include "session/foreign_files.hpp"

namespace ulna {
namespace {

namespace fs = std::filesystem;
using Json = nlohmann::json;
using Holds = CacheNames::Holds;

constexpr int64_t largest_setting = std::numeric_limits<int32_t>::max();

Json parse_configuration(const FolderFiles& files, const fs::path& path) {
  constexpr int64_t most_bytes = int64_t{16} << 20;
  const std::shared_ptr<const ModelFile> file = files.read(path, most_bytes);
  const std::string content(reinterpret_cast<const char*>(file->bytes().data()),
                            file->bytes().size());
  const std::string_view diagnosis = diagnose_foreign_file(std::as_bytes(std::span(content)));
  check_model(diagnosis.empty(), "{}: {}", path.string(), diagnosis);
  try {
    return Json::parse(to_utf8(content));
  } catch (const Json::exception& error) {
    const std::string_view cause = error.what();
    fail(ErrorKind::invalid_model, "{}: this is not valid JSON: {}; export the model again",
         path.string(), cause.substr(cause.find(' ') + 1));
  }
}

/// A value in a configuration file. One that is absent is null, and so are its members.
class Setting {
 public:
  Setting(const fs::path& file, const Json& value, std::string name = {})
      : file_(&file), value_(&value), name_(std::move(name)) {}

  explicit operator bool() const { return !value_->is_null(); }
  bool is_list() const { return value_->is_array(); }

  Setting operator[](const char* key) const {
    static const Json absent;
    require(value_->is_object() || !*this, "an object");
    const auto found = value_->find(key);
    return {*file_, found == value_->end() ? absent : *found,
            name_.empty() ? key : name_ + "." + key};
  }

  /// The first of these members that is present.
  Setting any_of(std::initializer_list<const char*> keys) const {
    const auto* found = std::ranges::find_if(keys, [&](auto key) { return !!(*this)[key]; });
    return (*this)[found == keys.end() ? *keys.begin() : *found];
  }

  /// Those of a list, or else the value itself.
  std::vector<Setting> items() const {
    if (!value_->is_array()) return *this ? std::vector{*this} : std::vector<Setting>();
    std::vector<Setting> all;
    for (const Json& item : *value_) all.emplace_back(*file_, item, name_);
    return all;
  }

  int64_t integer(int64_t least) const {
    require(value_->is_number_integer() && value_->get<int64_t>() >= least &&
                value_->get<int64_t>() <= largest_setting,
            text("a whole number from {} to {}", least, largest_setting));
    return value_->get<int64_t>();
  }

  Token token() const { return static_cast<Token>(integer(0)); }

  std::optional<int64_t> count() const { return *this ? std::optional(integer(1)) : std::nullopt; }

  std::string string_or(const std::string& otherwise) const {
    require(value_->is_string() || !*this, "a string");
    return *this ? value_->get<std::string>() : otherwise;
  }

  bool flag_or(bool otherwise) const {
    require(value_->is_boolean() || !*this, "true or false");
    return *this ? value_->get<bool>() : otherwise;
  }

  void require(bool condition, std::string_view expected) const {
    check_model(condition, "{}: {} {} {}; mend it, or export the model again", file_->string(),
                name_.empty() ? "its content" : name_,
                *this ? "must be" : "is missing, and must be", expected);
  }

  void refuse_if(bool condition, std::string_view remedy) const {
    check_supported(!condition, "{}: Ulna doesn't support {}; {}", file_->string(), name_, remedy);
  }
  void refuse(std::string_view remedy) const { refuse_if(!!*this, remedy); }

 private:
  const fs::path* file_;
  const Json* value_;
  std::string name_;
};

std::vector<Token> tokens_in(const Setting& setting) {
  std::vector<Token> tokens;
  for (const Setting& item : setting.items()) tokens.push_back(item.token());
  return tokens;
}

// ONNX Runtime GenAI's builder.

void refuse_other_kinds(const Setting& model) {
  constexpr std::string_view for_the_processor = "build the model with `-e cpu`";
  model["encoder"].refuse("export an encoder-decoder model with Optimum");
  for (const char* part : {"vision", "speech", "embedding"}) {
    model[part].refuse("build a model that reads only text");
  }
  const Setting decoder = model["decoder"];
  decoder["pipeline"].refuse(for_the_processor);
  if (const Setting window = decoder["sliding_window"]) {
    for (const char* key : {"slide_inputs", "slide_key_value_cache"}) {
      window[key].refuse_if(window[key].flag_or(true), for_the_processor);
    }
  }
  // These ask a provider to switch between two rotary tables, which the graph then doesn't do.
  for (const Setting& providers : decoder["session_options"]["provider_options"].items()) {
    providers["webgpu"]["multiRotaryCacheConcatOffset"].refuse(for_the_processor);
    providers["NvTensorRtRtx"]["multi_rotary_cache_concat_offset"].refuse(for_the_processor);
  }
}

void read_names(const Setting& inputs, const Setting& outputs, Folder& folder) {
  folder.tokens_name = inputs["input_ids"].string_or(folder.tokens_name);
  folder.mask_name = inputs["attention_mask"].string_or(folder.mask_name);
  folder.positions_name = inputs["position_ids"].string_or(folder.positions_name);
  folder.logits_name = outputs["logits"].string_or(folder.logits_name);
  const auto add = [&](const char* kind, const char* past, Holds holds) {
    const auto pattern = [&](const Setting& setting, const std::string& otherwise) {
      std::string names = setting.string_or(otherwise);
      setting.require(names.find("%d") != std::string::npos, "a name with %d for the layer");
      return names;
    };
    folder.cache_names.push_back(
        {pattern(inputs[text("past_{}_names", kind).c_str()], text("{}.%d.{}", past, kind)),
         pattern(outputs[text("present_{}_names", kind).c_str()], text("present.%d.{}", kind)),
         holds});
  };
  add("key", "past_key_values", Holds::keys_or_values);
  add("value", "past_key_values", Holds::keys_or_values);
  add("conv", "past", Holds::recurrent_state);
  add("recurrent", "past", Holds::recurrent_state);
}

Folder read_genai_folder(const FolderFiles& files, const fs::path& file, const fs::path& chosen) {
  const Json json = parse_configuration(files, file);
  const Setting model = Setting(file, json)["model"];
  const Setting decoder = model["decoder"];
  decoder.require(!!decoder, "an object");
  refuse_other_kinds(model);

  const fs::path name = fs::path(decoder["filename"].string_or("model.onnx")).lexically_normal();
  decoder["filename"].require(!name.empty() && name.is_relative() && *name.begin() != "..",
                              "the name of a file in the folder");
  Folder folder{.files = files,
                .configurations = {file},
                .decoder = chosen.empty() ? file.parent_path() / name : chosen,
                .context_length = model["context_length"].integer(1),
                .end_tokens = tokens_in(model["eos_token_id"]),
                .vocabulary_size = model["vocab_size"].count(),
                .key_value_heads = decoder["num_key_value_heads"].count(),
                .head_size = decoder["head_size"].count()};
  read_names(decoder["inputs"], decoder["outputs"], folder);
  return folder;
}

// Optimum.

fs::path find_decoder(const fs::path& folder) {
  std::vector<fs::path> others;
  for (const fs::path& place : {folder, folder / "onnx"}) {
    for (const char* name :
         {"decoder_model_merged.onnx", "decoder_with_past_model.onnx", "model.onnx"}) {
      if (FolderFiles().has(place / name)) return place / name;
    }
    std::ranges::copy(files_ending_in(place, ".onnx"), std::back_inserter(others));
  }
  if (others.size() == 1) return others.front();
  if (others.empty()) {
    const std::string diagnosis = diagnose_foreign_folder(folder);
    fail(ErrorKind::invalid_model, "{}: {}", folder.string(),
         diagnosis.empty() ? "the folder has no ONNX file; docs/language.md says how to make one"
                           : diagnosis);
  }
  std::vector<std::string> names;
  names.reserve(others.size());
  for (const fs::path& path : others) names.push_back(path.lexically_relative(folder).string());
  fail(ErrorKind::invalid_argument,
       "{}: none of {} has the usual name of a decoder with a cache; give the path of that "
       "file, or export the model with a task that ends in -with-past",
       folder.string(), join(names));
}

/// The file that goes with `decoder`. Variants share a suffix, as in `encoder_model_q4.onnx`.
fs::path companion_of(const FolderFiles& files, const fs::path& decoder, const std::string& stem) {
  const std::string name = decoder.filename().string();
  for (const std::string_view own : {"decoder_model_merged", "decoder_with_past_model"}) {
    if (!name.starts_with(own)) continue;
    const fs::path variant = decoder.parent_path() / (stem + name.substr(own.size()));
    if (files.has(variant)) return variant;
  }
  return decoder.parent_path() / (stem + ".onnx");
}

void read_extents(const Setting& model, Folder& folder) {
  const Setting length = model.any_of({"max_target_positions", "max_position_embeddings",
                                       "n_positions", "n_ctx", "max_seq_len", "seq_length"});
  folder.context_length = length.count().value_or(largest_setting);
  folder.vocabulary_size = model["vocab_size"].count();
  // Some models give a list here, and then their graphs give these extents.
  const auto single = [](const Setting& setting) {
    return setting.is_list() ? std::nullopt : setting.count();
  };
  const auto heads = single(model.any_of({"num_attention_heads", "n_head", "num_heads"}));
  const auto width = single(model.any_of({"hidden_size", "n_embd", "d_model"}));
  folder.key_value_heads =
      model["num_key_value_heads"] ? single(model["num_key_value_heads"]) : heads;
  folder.head_size = single(model.any_of({"head_dim", "d_kv"}));
  if (!folder.head_size && heads && width) folder.head_size = *width / *heads;

  const Setting rotary = model.any_of({"rope_scaling", "rope_parameters"});
  if (rotary["long_factor"]) {
    constexpr const char* key = "original_max_position_embeddings";
    folder.short_context_length = (model[key] ? model[key] : rotary[key]).integer(1);
  }
}

TokenRules read_rules(const Setting& settings, const std::vector<Token>& end_tokens) {
  for (const char* key : {"force_words_ids", "sequence_bias"}) {
    settings[key].refuse("remove it to generate without it");
  }
  TokenRules rules;
  if (const Setting first = settings["forced_bos_token_id"]) rules.forced[1] = first.token();
  for (const Setting& entry : settings["forced_decoder_ids"].items()) {
    const std::vector<Setting> pair = entry.items();
    entry.require(pair.size() == 2, "a list of pairs of a position and a token");
    // Whisper's null leaves the language to the model.
    if (pair[1]) rules.forced[pair[0].integer(0)] = pair[1].token();
  }
  for (const Token token : tokens_in(settings["suppress_tokens"]))
    rules.suppressed.push_back({token});
  for (const Setting& entry : settings["bad_words_ids"].items()) {
    std::vector<Token> word = tokens_in(entry);
    // As in transformers, an end token is never a bad word.
    const bool is_end = word.size() == 1 && std::ranges::count(end_tokens, word.front()) > 0;
    if (!word.empty() && !is_end) rules.suppressed.push_back(std::move(word));
  }
  rules.suppressed_first = tokens_in(settings["begin_suppress_tokens"]);
  return rules;
}

Folder read_optimum_folder(const FolderFiles& files, const fs::path& file,
                           const fs::path& decoder) {
  const Json json = parse_configuration(files, file);
  const Setting root(file, json);
  const Setting model = root["text_config"] ? root["text_config"] : root;
  Folder folder{.files = files, .configurations = {file}, .decoder = decoder};
  if (decoder.filename().string().starts_with("decoder_with_past_model")) {
    folder.first_decoder = companion_of(files, decoder, "decoder_model");
  }
  read_extents(model, folder);
  for (const char* kind : {"key", "value"}) {
    const auto add = [&](const char* part, Holds holds) {
      folder.cache_names.push_back({text("past_key_values.%d.{}{}", part, kind),
                                    text("present.%d.{}{}", part, kind), holds});
    };
    add("", Holds::keys_or_values);
    add("decoder.", Holds::keys_or_values);
    add("encoder.", Holds::encoder_keys_or_values);
  }

  const fs::path generation_file = file.parent_path() / "generation_config.json";
  if (files.has(generation_file)) folder.configurations.push_back(generation_file);
  const Json generation_json =
      files.has(generation_file) ? parse_configuration(files, generation_file) : Json();
  const Setting generation(generation_file, generation_json);
  const auto setting = [&](const char* key) {
    return generation[key] ? generation[key] : root[key] ? root[key] : model[key];
  };
  folder.end_tokens = tokens_in(setting("eos_token_id"));
  folder.rules = read_rules(generation ? generation : root, folder.end_tokens);
  if (root["is_encoder_decoder"].flag_or(false)) {
    folder.encoder = companion_of(files, decoder, "encoder_model");
    folder.start_token = setting("decoder_start_token_id").token();
  }
  return folder;
}

}  // namespace

Folder Folder::read(const fs::path& path, const LoadOptions& options) {
  check_argument(!path.empty(), "the folder's path is empty; give the folder of a language model");
  std::error_code unreadable;
  if (fs::status(path, unreadable).type() == fs::file_type::not_found) {
    fail(ErrorKind::io,
         "{}: {}; check the path, and if it is a name on Hugging Face, export that model as "
         "docs/language.md shows",
         path.string(), unreadable.message());
  }
  const bool is_folder = fs::is_directory(path, unreadable);
  if (!is_folder) {
    check_argument(path.extension() != ".json",
                   "{}: this is no model; give the folder that it is in", path.string());
    refuse_foreign_file(InputFile(path));
  }
  FolderFiles files;
  fs::path chosen = is_folder ? fs::path() : path;
  if (auto saved = is_folder ? std::nullopt : OpenPackage::of_folder(path, options)) {
    chosen /= saved->package.main;
    files = FolderFiles(std::move(*saved));
  }
  const fs::path own = is_folder ? path : chosen.parent_path();

  // Hugging Face's repositories keep their ONNX files one level down.
  std::vector<fs::path> places{own};
  if (fs::weakly_canonical(own / ".", unreadable).string().ends_with("/onnx")) {
    places.push_back(own / "..");
  }
  for (const fs::path& place : places) {
    if (const fs::path file = place / "genai_config.json"; files.has(file)) {
      return read_genai_folder(files, file, chosen);
    }
    if (const fs::path file = place / "config.json"; files.has(file)) {
      return read_optimum_folder(files, file, is_folder ? find_decoder(path) : chosen);
    }
  }
  const std::string diagnosis = is_folder ? diagnose_foreign_folder(path) : "";
  check_model(diagnosis.empty(), "{}: {}", path.string(), diagnosis);
  fail(ErrorKind::invalid_model,
       "{}: {} has no genai_config.json or config.json, so it is no language model; give a folder "
       "from ONNX Runtime GenAI's builder or from Optimum, as docs/language.md describes, and run "
       "any other model from its own file",
       path.string(), is_folder ? "this directory" : "its directory");
}

}  // namespace ulna
