#include "exercise.hpp"

#include <algorithm>
#include <array>
#include <random>
#include <vector>

#include <ulna/ulna.hpp>

namespace ulna::fuzz {
namespace {

using Random = std::mt19937_64;

template <class T>
void fill(const Tensor& tensor, T least, T step, Random& random) {
  for (T& value : tensor.mutable_values<T>()) value = least + step * static_cast<T>(random() % 5);
}

/// Mostly values that get a run past its checks, and now and then any bits at all.
Tensor make_input(const TensorInfo& info, Random& random) {
  Tensor tensor(info);
  if (info.type == DataType::string) {
    constexpr std::array<std::string_view, 4> words{"", "a b", "1.5", "\xFF\xC3\xA9"};
    for (auto& word : tensor.mutable_values<std::string_view>()) word = words[random() % 4];
    return tensor;
  }
  const bool wild = random() % 4 == 0;
  if (info.type == DataType::float32 && !wild) {
    fill(tensor, -1.0F, 0.625F, random);
  } else if (info.type == DataType::int32 && !wild) {
    fill<int32_t>(tensor, -1, 1, random);
  } else if (info.type == DataType::int64 && !wild) {
    fill<int64_t>(tensor, -1, 1, random);
  } else {
    const int values = info.type == DataType::boolean ? 2 : 256;
    for (std::byte& byte : tensor.mutable_bytes()) byte = static_cast<std::byte>(random() % values);
  }
  return tensor;
}

Datum in_container(const TensorSpec& spec, const Tensor& tensor, Random& random) {
  if (spec.is_optional && random() % 2 == 0) return {};
  if (spec.container == Container::sequence) return std::vector(random() % 3, tensor);
  if (spec.container == Container::tensor) return tensor;
  return TensorMap{make_input({spec.key_type, {3}}, random),
                   make_input({spec.info.type, {3}}, random)};
}

std::vector<Datum> make_inputs(const Session& session, Random& random) {
  constexpr std::array<int64_t, 4> free_extents{0, 2, 7, 32};
  const bool vary = random() % 2 == 0;
  const int64_t free = free_extents[random() % free_extents.size()];
  // The harness's own memory isn't under the session's limit.
  size_t room = std::min<size_t>(session.options().memory_limit / 4, size_t{256} << 20);
  std::vector<Datum> inputs;
  for (const TensorSpec& spec : session.model().inputs()) {
    TensorInfo info = spec.info;
    std::ranges::replace(info.shape, free_extent, free);
    // A batch of large images takes seconds even if the model is whole.
    if (!vary || info.bytes() > size_t{4} << 20) info.shape = spec.default_shape;
    if (info.bytes() > room) throw Error(ErrorKind::out_of_memory, "the inputs are too large");
    room -= info.bytes();
    inputs.push_back(in_container(spec, make_input(info, random), random));
  }
  return inputs;
}

}  // namespace

void exercise(std::span<const uint8_t> file, const Options& options, uint64_t seed) {
  Random random(seed);
  const Model model = Model::from_bytes(std::as_bytes(file), {.allow_unsupported = seed % 2 == 0});
  const Session session(model, options);
  session.run_any(make_inputs(session, random));
  // The rest costs as much again, and has less of the file to misread.
  if (random() % 8 != 0) return;
  session.run_any(make_inputs(session, random));
  to_dot(session.report());
  model.metadata();
}

Options varied_options(uint64_t seed) {
  static const std::vector<std::string> sets = instruction_sets();
  Random random(seed);
  Options options{.threads = random() % 4 == 0 ? 3 : 1,
                  .exact = random() % 3 == 0,
                  .isa = sets[random() % 4 == 0 ? random() % sets.size() : 0]};
  const uint64_t choice = random() % 8;
  if (choice < 2) options.backends = {"reference"};
  if (choice == 2) options.backends = {"tosa", "reference"};
  return options;
}

}  // namespace ulna::fuzz
