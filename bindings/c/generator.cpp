// The generators of <ulna/ulna.h>, over the public C++ interface.

#include <algorithm>

#include <ulna/generator.hpp>
#include <ulna/ulna.h>

#include "bindings/c/boundary.hpp"

// NOLINTBEGIN(readability-identifier-naming): the header names these.
struct ulna_generator {
  ulna::Generator generator;
};

struct ulna_generation {
  ulna::Generation generation;
};
// NOLINTEND(readability-identifier-naming)

namespace ulna {
namespace {

GenerateOptions read_generate_options(const char* const* list) {
  GenerateOptions options;
  SamplingOptions& sampling = options.sampling;
  for (const NamedOption& option : split_options(list)) {
    if (option.name == "max_tokens") {
      options.max_tokens = option.number<int64_t>();
    } else if (option.name == "stop") {
      options.stop.emplace();
      for (const std::string& item : split(option.value)) {
        options.stop->push_back(NamedOption{"each stop token", item}.number<Token>());
      }
    } else if (option.name == "temperature") {
      sampling.temperature = option.number<double>();
    } else if (option.name == "top_k") {
      sampling.top_k = option.number<int64_t>();
    } else if (option.name == "top_p") {
      sampling.top_p = option.number<double>();
    } else if (option.name == "repetition_penalty") {
      sampling.repetition_penalty = option.number<double>();
    } else if (option.name == "seed") {
      sampling.seed = option.number<uint64_t>();
    } else {
      option.refuse();
    }
  }
  return options;
}

/// An empty array may be null.
template <class T>
std::span<T> array_at(T* first, size_t count, std::string_view name) {
  return count == 0 ? std::span<T>() : std::span(&required(first, name), count);
}

void give_tokens(std::span<const Token> all, Token* tokens, size_t capacity, size_t* count) {
  const std::span<Token> room = array_at(tokens, capacity, "tokens");
  required(count, "count") = all.size();
  std::copy_n(all.begin(), std::min(all.size(), capacity), room.begin());
}

template <class Handle>
auto& generator_of(Handle* handle) {
  return required(handle, "generator").generator;
}

}  // namespace
}  // namespace ulna

using ulna::array_at;
using ulna::generator_of;
using ulna::guarded;
using ulna::required;

ulna_status ulna_load_generator(const char* folder, const char* const* options,
                                ulna_generator** generator) {
  return guarded([&] {
    required(generator, "generator") = nullptr;
    const auto [load, run] = ulna::read_session_options(options);
    *generator = new ulna_generator{ulna::Generator(&required(folder, "folder"), run, load)};
  });
}

void ulna_free_generator(ulna_generator* generator) {
  delete generator;
}

size_t ulna_context_length(const ulna_generator* generator) {
  if (generator == nullptr) return 0;
  return static_cast<size_t>(std::min<uint64_t>(generator->generator.context_length(), SIZE_MAX));
}

size_t ulna_vocabulary_size(const ulna_generator* generator) {
  return generator == nullptr ? 0 : generator->generator.vocabulary_size();
}

ulna_status ulna_end_tokens(const ulna_generator* generator, int32_t* tokens, size_t capacity,
                            size_t* count) {
  return guarded(
      [&] { ulna::give_tokens(generator_of(generator).end_tokens(), tokens, capacity, count); });
}

ulna_status ulna_history(const ulna_generator* generator, int32_t* tokens, size_t capacity,
                         size_t* count) {
  return guarded(
      [&] { ulna::give_tokens(generator_of(generator).tokens(), tokens, capacity, count); });
}

ulna_status ulna_generate(ulna_generator* generator, const int32_t* prompt, size_t count,
                          const char* const* options, ulna_generation** generation) {
  return guarded([&] {
    required(generation, "generation") = nullptr;
    *generation = new ulna_generation{generator_of(generator).generate(
        array_at(prompt, count, "prompt"), ulna::read_generate_options(options))};
  });
}

ulna_status ulna_next_token(ulna_generation* generation, int32_t* token) {
  return guarded([&] {
    int32_t& result = required(token, "token");
    result = required(generation, "generation").generation.next().value_or(ULNA_NO_TOKEN);
  });
}

void ulna_free_generation(ulna_generation* generation) {
  delete generation;
}

ulna_status ulna_append(ulna_generator* generator, const int32_t* tokens, size_t count) {
  return guarded([&] { generator_of(generator).append(array_at(tokens, count, "tokens")); });
}

ulna_status ulna_logits(ulna_generator* generator, float* logits, size_t count) {
  return guarded([&] {
    const size_t size = generator_of(generator).vocabulary_size();
    ulna::check_argument(count == size, "there are {} logits, not {}", size, count);
    const std::span<float> room = array_at(logits, count, "logits");
    std::ranges::copy(generator->generator.logits(), room.begin());
  });
}

ulna_status ulna_encode(ulna_generator* generator, const ulna_tensor* input) {
  return guarded(
      [&] { generator_of(generator).encode(ulna::borrow_input(required(input, "input"), 0)); });
}

ulna_status ulna_rewind(ulna_generator* generator, size_t length) {
  return guarded([&] { generator_of(generator).rewind(length); });
}

ulna_status ulna_reset_generator(ulna_generator* generator) {
  return guarded([&] { generator_of(generator).reset(); });
}

void ulna_cancel_generator(ulna_generator* generator) {
  if (generator != nullptr) generator->generator.cancel();
}
