#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <string>
#include <vector>

#include <ulna/shape.hpp>

namespace ulna {

class Allocator;
class MemoryPool;

/// How the planner shares memory between tensors whose lifetimes don't overlap.
enum class MemoryStrategy {
  offsets,   ///< At offsets in one arena. The smallest.
  blobs,     ///< In whole reusable buffers, for devices without sub-buffers.
  no_reuse,  ///< Not at all, for debugging.
};

/// How a `Session` runs its model.
struct Options {
  /// In order of preference. Never extended silently.
  std::vector<std::string> backends{"cpu", "reference"};
  /// The threads that one run may use. Zero means as many as this process is allowed.
  int threads = 0;
  /// Round integer results as the model's own framework does, bit for bit.
  bool exact = false;
  /// Allow 16-bit float arithmetic where the processor has it.
  bool fast_math = false;
  /// Hold `cpu` to one instruction set. Empty means the best that the processor has.
  std::string isa{};
  /// Input shapes to plan for at once, by name. Runs may still bring others. One may replace the
  /// fixed shape of a TFLite input.
  std::map<std::string, Shape> shapes{};

  /// Plug-in libraries, or folders of them, besides those in `ULNA_BACKEND_PATH`.
  std::vector<std::filesystem::path> backend_paths{};
  /// By back-end id, then by option name. An unknown option is refused.
  std::map<std::string, std::map<std::string, std::string>> backend_options{};

  MemoryStrategy memory_strategy = MemoryStrategy::offsets;
  /// Supplies host arenas in place of the default allocator.
  std::shared_ptr<Allocator> allocator{};
  /// Sessions given the same pool take turns with its arenas.
  std::shared_ptr<MemoryPool> pool{};

  /// The bytes that a session and its clones may hold in weights, arenas and tensors. Work that
  /// needs more is refused before it allocates. Zero means as much as this process can have.
  uint64_t memory_limit = 0;
  /// Asked about every 10 ms while planning or running, on the thread that is doing so. If it says
  /// true, that call throws `cancelled`. For deadlines and signals; it must not throw.
  std::function<bool()> should_stop{};

  /// Plan and pack at once all that the first run is likely to need, even if shapes are free.
  /// Without this, only the first stage of a model whose shapes are known is planned ahead.
  bool prepare = true;
  /// Let runs bring any shape for a TFLite input, even if its file marks the extents as fixed.
  bool free_shapes = false;
};

}  // namespace ulna
