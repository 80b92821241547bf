#pragma once

#include <ulna/backend/workload.hpp>

#include "driver/device.hpp"

namespace ulna::opencl {

/// A place in a buffer, for a kernel.
struct Argument {
  enum class Kind : uint8_t { none, own, input, output, scratch, fault };

  static Argument own(BufferPointer buffer) { return {Kind::own, 0, std::move(buffer)}; }
  static Argument input(size_t index) { return {Kind::input, index}; }
  static Argument output() { return {Kind::output}; }
  static Argument scratch(size_t offset) { return {Kind::scratch, offset}; }
  /// An int that a kernel sets if an index is out of range, which fails the run.
  static Argument fault() { return {Kind::fault}; }

  Kind kind = Kind::none;
  size_t index = 0;
  BufferPointer buffer{};
};

struct Launch {
  const Kernel* kernel;
  /// Rounded up to whole work groups when it is queued.
  Grid grid;
  std::vector<Argument> arguments;
};

/// All that one step does.
struct Recipe {
  WorkloadTraits traits{};
  std::vector<Launch> launches{};

  /// Adds to the step's scratch memory.
  Argument reserve(size_t bytes);
};

/// It queues its launches on a stream from `make_stream`, and doesn't wait for them.
std::unique_ptr<Workload> make_workload(Recipe recipe);
std::unique_ptr<Stream> make_stream(const Device& device);

/// The device's least time for a launch whose arguments are all its own.
double seconds_for(const Device& device, const Launch& launch);

}  // namespace ulna::opencl
