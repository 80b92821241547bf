#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>

namespace ulna {

/// The 64-bit XXH3 hash of all that it is given. Unlike a `Key`, it is the same in every release.
class Checksum {
 public:
  Checksum();
  Checksum(const Checksum&) = delete;
  Checksum& operator=(const Checksum&) = delete;
  ~Checksum();

  static uint64_t of(std::span<const std::byte> bytes);

  void add(std::span<const std::byte> bytes);
  uint64_t value() const;

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace ulna
