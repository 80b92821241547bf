#include "damage.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cstring>
#include <limits>
#include <random>

#include "base/checksum.hpp"

namespace ulna::fuzz {
namespace {

using Random = std::mt19937_64;

template <class T>
using Limits = std::numeric_limits<T>;

constexpr std::array<int64_t, 14> edge_integers{0,
                                                1,
                                                -1,
                                                127,
                                                255,
                                                65535,
                                                65536,
                                                1 << 20,
                                                1 << 30,
                                                Limits<int32_t>::max(),
                                                Limits<int32_t>::min(),
                                                int64_t{1} << 32,
                                                Limits<int64_t>::max(),
                                                Limits<int64_t>::min()};
constexpr std::array edge_floats{0.0F,
                                 -1.0F,
                                 1e-30F,
                                 1e10F,
                                 Limits<float>::denorm_min(),
                                 Limits<float>::max(),
                                 Limits<float>::infinity(),
                                 Limits<float>::quiet_NaN()};

/// Counts, tags and offsets are full of small bytes.
bool looks_like_structure(std::span<const uint8_t> file, size_t place) {
  const std::span near = file.subspan(place, std::min<size_t>(16, file.size() - place));
  const auto small = std::ranges::count_if(near, [](uint8_t byte) { return byte < 32; });
  return small >= 5 && std::ranges::count(near, 0) < std::ssize(near);
}

size_t choose_place(std::span<const uint8_t> file, Random& random) {
  // Structure gathers at a file's two ends.
  const size_t reach = std::min(file.size(), size_t{4096} << random() % 16);
  size_t place = 0;
  for (int attempts = random() % 4 == 0 ? 1 : 200; attempts > 0; --attempts) {
    const size_t distance = random() % reach;
    place = random() % 2 == 0 ? distance : file.size() - 1 - distance;
    if (looks_like_structure(file, place)) break;
  }
  return place;
}

template <class T>
void overwrite(std::span<uint8_t> file, size_t place, T value) {
  if (place + sizeof value <= file.size()) std::memcpy(&file[place], &value, sizeof value);
}

void damage_one(std::span<uint8_t> file, Random& random) {
  const size_t place = choose_place(file, random);
  // Protobuf aligns nothing.
  const size_t word = random() % 4 == 0 ? place : place / 4 * 4;
  const int64_t edge = edge_integers[random() % edge_integers.size()];
  const auto small = static_cast<int32_t>(random() % 13) - 4;
  switch (random() % 9) {
    case 0: file[place] ^= 1 << random() % 8; break;
    case 1: file[place] = random(); break;
    case 2: file[place] = random() % 8; break;
    case 3: file[place] += small; break;
    case 4: file[word] += small; break;
    case 5: overwrite(file, word, small); break;
    case 6: overwrite(file, word, static_cast<int32_t>(edge)); break;
    case 7: overwrite(file, word, edge); break;
    default: overwrite(file, word, edge_floats[random() % edge_floats.size()]);
  }
}

}  // namespace

void damage(std::span<uint8_t> file, uint64_t seed) {
  Random random(seed);
  if (file.empty()) return;
  for (int hits = 1 + std::countr_zero(random() | 8); hits > 0; --hits) damage_one(file, random);
}

void reseal(std::span<uint8_t> file) {
  if (format_of(file) != "ulna") return;
  const size_t content = file.size() - sizeof(uint64_t);
  Checksum checksum;
  checksum.add(std::as_bytes(file.first(content)));
  overwrite(file, content, checksum.value());
}

std::string_view format_of(std::span<const uint8_t> file) {
  const std::string_view text(reinterpret_cast<const char*>(file.data()), file.size());
  if (text.size() < 8) return "onnx";
  if (text.starts_with("ULNA")) return "ulna";
  if (text.substr(4, 4) == "TFL3") return "tflite";
  if (text.substr(4, 4) == "TOSA") return "tosa";
  // Arm NN's files have no mark, but begin with a small offset.
  return file[1] == 0 && file[2] == 0 ? "armnn" : "onnx";
}

}  // namespace ulna::fuzz
