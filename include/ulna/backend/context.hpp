#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>
#include <vector>

#include <ulna/error.hpp>
#include <ulna/export.hpp>

namespace ulna {

class ConstantCache;
class StringTable;
struct MemoryBudget;

/// Whether the caller still wants some work done.
class Cancellation {
 public:
  /// Once true, it stays so. Any thread may ask.
  virtual bool is_requested() noexcept = 0;

 protected:
  ~Cancellation() = default;
};

/// Counts bytes against `Options::memory_limit` for as long as it lives.
class ULNA_API Charge {
 public:
  Charge() = default;
  Charge(Charge&&) noexcept = default;
  Charge& operator=(Charge&& other) noexcept;
  ~Charge();

 private:
  friend class Context;

  std::shared_ptr<MemoryBudget> budget_;
  size_t bytes_ = 0;
};

/// What the work of one call into the library is held to: its session's memory limit, and its
/// cancellation. It is cheap to copy, and valid only until that call returns.
///
/// Linux grants nearly any allocation, and kills the process when the pages are touched. So
/// whatever grows with a tensor asks for room here first.
class ULNA_API Context {
 public:
  /// For work outside any session. It is never cancelled, and its limit is the machine's memory.
  Context() = default;
  Context(MemoryBudget& budget, Cancellation& cancellation);

  bool is_cancelled() const noexcept {
    return cancellation_ != nullptr && cancellation_->is_requested();
  }
  /// Takes a few nanoseconds, and belongs in any loop whose time isn't bounded by the memory that
  /// it touches.
  void check_cancelled() const {
    if (is_cancelled()) throw Error(ErrorKind::cancelled, "the work was cancelled");
  }

  /// Throws `out_of_memory` unless `count` items of `size` bytes fit beside what is in use. By
  /// itself, this is for memory that is soon freed. A `size_t` can hold whatever passes.
  void require_room(uint64_t count, uint64_t size = 1) const;
  /// The same, but for memory that would take the place of what is in use.
  void require_within_limit(uint64_t bytes) const;
  /// The bytes that fit beside what is in use.
  size_t room_left() const;
  /// For memory that outlasts the call.
  [[nodiscard]] Charge charge(size_t bytes) const;

  /// Zeros to work in, if there is room for them.
  template <class T>
  std::vector<T> workspace(uint64_t count) const {
    require_room(count, sizeof(T));
    return std::vector<T>(static_cast<size_t>(count));
  }

  /// Tells one call from the next. It is 0 outside any.
  uint64_t call_number() const { return call_number_; }

  /// What spares planning from making a constant twice, or null.
  ConstantCache* constant_cache() const { return constant_cache_; }
  Context with_constant_cache(ConstantCache* cache) const {
    Context copy = *this;
    copy.constant_cache_ = cache;
    return copy;
  }

  /// What the numbers that stand for strings mean in this run. Null if the model has no strings.
  StringTable* strings() const { return strings_; }
  Context with_strings(StringTable* strings) const {
    Context copy = *this;
    copy.strings_ = strings;
    return copy;
  }

 private:
  void require(double bytes, bool beside_others) const;

  MemoryBudget* budget_ = nullptr;
  Cancellation* cancellation_ = nullptr;
  ConstantCache* constant_cache_ = nullptr;
  StringTable* strings_ = nullptr;
  uint64_t call_number_ = 0;
};

}  // namespace ulna
