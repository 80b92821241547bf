#include "os/pages.hpp"

#include <algorithm>
#include <cstdlib>

#include <sys/mman.h>
#include <sys/resource.h>
#include <unistd.h>

#include "base/fail.hpp"
#include "os/fork.hpp"

namespace ulna {
namespace {

constexpr size_t huge_page = size_t{2} << 20;

std::shared_ptr<std::byte> allocate_aligned(size_t size, size_t alignment) {
  void* memory = nullptr;
  if (posix_memalign(&memory, alignment, std::max<size_t>(size, 1)) != 0) {
    fail(ErrorKind::out_of_memory,
         "can't allocate {} bytes; use smaller inputs or free some memory", size);
  }
  return {static_cast<std::byte*>(memory), std::free};
}

/// Maps small pages with one call, in place of a fault for each. Linux before 5.14 declines.
void populate(std::span<std::byte> bytes) {
  constexpr int populate_write = 23;
  constexpr size_t least_worthwhile = size_t{128} << 10;
  if (bytes.size() < least_worthwhile) return;
  const size_t before =
      reinterpret_cast<uintptr_t>(bytes.data()) % static_cast<size_t>(getpagesize());
  madvise(bytes.data() - before, before + bytes.size(), populate_write);
}

/// Any part of a slab keeps all its addresses, and hides its bounds from a sanitizer.
bool can_afford_slabs() {
#if defined(__SANITIZE_ADDRESS__)
  return false;
#else
  rlimit addresses{};
  return sizeof(void*) > 4 && getrlimit(RLIMIT_AS, &addresses) == 0 &&
         addresses.rlim_cur == RLIM_INFINITY;
#endif
}

}  // namespace

std::shared_ptr<std::byte> allocate_bytes(size_t size) {
  return allocate_aligned(size, buffer_alignment);
}

std::shared_ptr<std::byte> allocate_lasting_bytes(size_t size) {
  const size_t whole = size / huge_page * huge_page;
  std::shared_ptr<std::byte> memory =
      allocate_aligned(size, whole > 0 ? huge_page : buffer_alignment);
  if (whole > 0) madvise(memory.get(), whole, MADV_HUGEPAGE);
  populate({memory.get() + whole, size - whole});
  return memory;
}

std::shared_ptr<std::byte> allocate_streamed_bytes(size_t size) {
  constexpr size_t slab_bytes = 32 * huge_page;
  if (size < huge_page / 16 || size > slab_bytes / 8 || !can_afford_slabs())
    return allocate_lasting_bytes(size);

  struct Slabs {
    LongMutex mutex;
    std::weak_ptr<std::byte> latest;
    size_t used = 0;
  };
  // Never destroyed, because another thread may be loading while the process exits.
  static auto& slabs = *new Slabs;
  const auto lock = slabs.mutex.lock(Context());
  std::shared_ptr<std::byte> slab = slabs.latest.lock();
  if (!slab || size > slab_bytes - slabs.used) {
    slab = allocate_lasting_bytes(slab_bytes);
    slabs.latest = slab;
    slabs.used = 0;
  }
  std::byte* const start = slab.get() + slabs.used;
  slabs.used += (size + buffer_alignment - 1) / buffer_alignment * buffer_alignment;
  // A part's pages go when it does, and the slab's addresses with its last part.
  return {start, [slab, size](std::byte* part) mutable {
            release_pages({part, size});
            slab.reset();
          }};
}

std::shared_ptr<std::byte> allocate_pages(size_t size) {
  if (size == 0) return nullptr;
  void* pages = mmap(nullptr, size, PROT_READ | PROT_WRITE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  if (pages == MAP_FAILED) throw std::bad_alloc();
  // A huge page stays whole in memory for as long as any part of it is kept.
  madvise(pages, size, MADV_NOHUGEPAGE);
  return {static_cast<std::byte*>(pages), [size](std::byte* at) { munmap(at, size); }};
}

void release_pages(std::span<const std::byte> range) {
  const auto page = static_cast<size_t>(sysconf(_SC_PAGESIZE));
  void* start = const_cast<std::byte*>(range.data());
  size_t size = range.size();
  if (std::align(page, page, start, size)) madvise(start, size / page * page, MADV_DONTNEED);
}

Buffer copy_to_buffer(std::span<const std::byte> bytes) {
  std::shared_ptr<std::byte> memory = allocate_bytes(bytes.size());
  populate({memory.get(), bytes.size()});
  std::copy(bytes.begin(), bytes.end(), memory.get());
  const std::span<const std::byte> copy(memory.get(), bytes.size());
  return {copy, std::move(memory)};
}

}  // namespace ulna
