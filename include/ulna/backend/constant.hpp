#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <memory>
#include <span>

#include <ulna/backend/buffer.hpp>
#include <ulna/backend/context.hpp>
#include <ulna/backend/key.hpp>

namespace ulna {

class ModelFile;
struct Fold;

/// Bytes that never change, named by a key and made only when they are asked for.
///
/// Weights are folded, transposed and packed by deriving one constant from another. Equal keys
/// share one buffer for as long as anyone holds it, so every plan and session of a model shares
/// its packed weights, and the steps on the way to them are freed.
class ULNA_API Constant {
 public:
  using Fill = std::function<void(const Context&, std::span<std::byte>)>;

  Constant() = default;
  /// A copy, keyed by its content.
  static Constant copy_of(std::span<const std::byte> bytes);
  /// A range of a model's file. It is copied only if it isn't aligned to `alignment`.
  static Constant stored(std::shared_ptr<const ModelFile> file, std::span<const std::byte> range,
                         size_t alignment);
  /// `size` bytes that `fill` writes. The key must cover everything that they depend on.
  static Constant derived(const Key& key, uint64_t size, Fill fill);
  /// The same for bytes that `make` finds room for.
  static Constant provided(const Key& key, uint64_t size,
                           std::function<Buffer(const Context&)> make);

  explicit operator bool() const { return state_ != nullptr; }
  const Key& key() const;
  size_t size() const;
  /// Whether `get` may have to read the model's file again, unless a buffer is kept meanwhile.
  bool is_stored() const;

  /// The bytes. Keep the buffer to keep them. Derived ones are aligned to `buffer_alignment`.
  Buffer get(const Context& context) const;
  /// The same constant, made now and kept for as long as the result lives.
  Constant pinned(const Context& context) const;

  /// The same constant, which remembers that it is the only result of `fold`.
  Constant folded_from(std::shared_ptr<const Fold> fold) const;
  /// Null unless it remembers one.
  const Fold* fold() const;

 private:
  struct State;
  explicit Constant(State state);
  std::shared_ptr<const State> state_;
};

}  // namespace ulna
