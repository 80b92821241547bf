#pragma once

#include <array>
#include <memory>

#include <ulna/backend/addressing.hpp>
#include <ulna/backend/workload.hpp>

namespace ulna::gpu {

// A driver derives its own from each of these, and nothing here looks inside them.
struct DeviceBuffer {};
struct Kernel {
  virtual ~Kernel() = default;
};

using BufferPointer = std::shared_ptr<const DeviceBuffer>;
using Grid = std::array<int64_t, 3>;

/// A place in a buffer, for a kernel.
struct Argument {
  enum class Kind : uint8_t { none, own, input, output, scratch, fault };

  static Argument own(BufferPointer buffer) { return {Kind::own, 0, std::move(buffer)}; }
  static Argument input(size_t index) { return {Kind::input, index}; }
  static Argument output() { return {Kind::output}; }
  /// An int that a kernel sets if an index is out of range, which fails the run.
  static Argument fault() { return {Kind::fault}; }

  Kind kind = Kind::none;
  size_t index = 0;
  BufferPointer buffer{};
};

struct Launch {
  std::shared_ptr<const Kernel> kernel;
  /// Rounded up to whole work groups when it is queued.
  Grid grid;
  /// One of the structs in parameters.hpp.
  BufferPointer parameters;
  std::vector<Argument> arguments;
};

/// All that one step does.
struct Recipe {
  WorkloadTraits traits{};
  std::vector<Launch> launches{};

  /// Adds to the step's scratch memory.
  Argument reserve(uint64_t bytes) {
    // No plan accepts more scratch than a `size_t` can hold.
    const auto offset = static_cast<size_t>(traits.scratch_bytes);
    traits.scratch_bytes += round_up(bytes, 64);
    return {Argument::Kind::scratch, offset};
  }
};

}  // namespace ulna::gpu
