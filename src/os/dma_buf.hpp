#pragma once

#include <cstddef>
#include <cstdint>
#include <memory>

namespace ulna {

/// Part of a dma-buf, mapped into this process. The kernel keeps caches coherent only between the
/// start and the end of an access.
class DmaBuf {
 public:
  /// Null if the descriptor can't be mapped, or is too short. It must stay open meanwhile.
  static std::unique_ptr<DmaBuf> map(int descriptor, size_t offset, size_t bytes);
  DmaBuf(const DmaBuf&) = delete;
  DmaBuf& operator=(const DmaBuf&) = delete;
  ~DmaBuf();

  std::byte* data() const { return static_cast<std::byte*>(pages_) + lead_; }
  bool writable() const { return writable_; }

  /// Accesses may nest.
  void begin_access();
  void end_access();

 private:
  DmaBuf(int descriptor, size_t offset, size_t bytes);
  int synchronise(uint64_t stage) const noexcept;
  void check(int error) const;

  int descriptor_;
  bool writable_;
  /// From the start of the first page to `data()`.
  size_t lead_;
  size_t length_;
  void* pages_;
  int accesses_ = 0;
};

}  // namespace ulna
