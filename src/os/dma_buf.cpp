#include "os/dma_buf.hpp"

#include <cerrno>
#include <system_error>

#include <fcntl.h>
#include <linux/dma-buf.h>
#include <sys/ioctl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

#include "base/arithmetic.hpp"
#include "base/fail.hpp"

namespace ulna {

std::unique_ptr<DmaBuf> DmaBuf::map(int descriptor, size_t offset, size_t bytes) {
  struct stat status{};
  if (fstat(descriptor, &status) != 0) return nullptr;
  // A dma-buf reports its size through `lseek`, and not on every kernel through `fstat`.
  const off_t end = status.st_size > 0 ? status.st_size : lseek(descriptor, 0, SEEK_END);
  const uint64_t size = end > 0 ? end : 0;
  if (offset > size || bytes > size - offset || !is_addressable(bytes)) return nullptr;
  std::unique_ptr<DmaBuf> buffer(new DmaBuf(descriptor, offset, bytes));
  return buffer->pages_ == MAP_FAILED ? nullptr : std::move(buffer);
}

DmaBuf::DmaBuf(int descriptor, size_t offset, size_t bytes)
    : descriptor_(descriptor),
      writable_((fcntl(descriptor, F_GETFL) & O_ACCMODE) == O_RDWR),
      lead_(offset % sysconf(_SC_PAGESIZE)),
      length_(lead_ + bytes),
      pages_(mmap(nullptr, length_, writable_ ? PROT_READ | PROT_WRITE : PROT_READ, MAP_SHARED,
                  descriptor, static_cast<off_t>(offset - lead_))) {}

DmaBuf::~DmaBuf() {
  if (accesses_ > 0) synchronise(DMA_BUF_SYNC_END);
  if (pages_ != MAP_FAILED) munmap(pages_, length_);
}

void DmaBuf::begin_access() {
  if (accesses_ == 0) check(synchronise(DMA_BUF_SYNC_START));
  ++accesses_;
}

void DmaBuf::end_access() {
  if (accesses_ == 0) return;
  if (--accesses_ == 0) check(synchronise(DMA_BUF_SYNC_END));
}

/// Gives an `errno`, or 0. Plain shared memory, and an emulator, neither know the request nor need
/// it.
int DmaBuf::synchronise(uint64_t stage) const noexcept {
  dma_buf_sync request{stage | (writable_ ? DMA_BUF_SYNC_RW : DMA_BUF_SYNC_READ)};
  while (ioctl(descriptor_, DMA_BUF_IOCTL_SYNC, &request) != 0) {
    if (errno != EINTR && errno != EAGAIN) return errno == ENOTTY || errno == ENOSYS ? 0 : errno;
  }
  return 0;
}

void DmaBuf::check(int error) const {
  if (error == 0) return;
  fail(ErrorKind::backend, "can't synchronise dma-buf {}: {}; keep it open while it is imported",
       descriptor_, std::generic_category().message(error));
}

}  // namespace ulna
