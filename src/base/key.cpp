// Both of the library's hashes, `Key` and `Checksum`, so that xxHash is compiled only once.

#include <array>
#include <atomic>
#include <random>

#include <ulna/backend/key.hpp>

#include "base/checksum.hpp"

#define XXH_INLINE_ALL
#include <xxhash.h>

namespace ulna {

Key Key::unique() {
  static std::atomic<uint64_t> next{0};
  static const Key process = Key{}.with(std::random_device()(), std::random_device()());
  return process.with(next++);
}

void Key::absorb(std::span<const std::byte> bytes) {
  const XXH128_hash_t part = XXH3_128bits(bytes.data(), bytes.size());
  const std::array<uint64_t, 4> both{low, high, part.low64, part.high64};
  const XXH128_hash_t mixed = XXH3_128bits(both.data(), sizeof both);
  low = mixed.low64;
  high = mixed.high64;
}

void Key::absorb(const Quantization& quantization) {
  if (!quantization) return;
  *this = with(quantization.axis(), std::as_bytes(quantization.scales()),
               std::as_bytes(quantization.zero_points()));
}

void Key::absorb(const TensorInfo& info) {
  *this = with(info.type, info.shape, info.quantization);
}

struct Checksum::State {
  XXH3_state_t hash;
};

Checksum::Checksum() : state_(std::make_unique<State>()) {
  XXH3_64bits_reset(&state_->hash);
}

Checksum::~Checksum() = default;

uint64_t Checksum::of(std::span<const std::byte> bytes) {
  return XXH3_64bits(bytes.data(), bytes.size());
}

void Checksum::add(std::span<const std::byte> bytes) {
  XXH3_64bits_update(&state_->hash, bytes.data(), bytes.size());
}

uint64_t Checksum::value() const {
  return XXH3_64bits_digest(&state_->hash);
}

}  // namespace ulna
