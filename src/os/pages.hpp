#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include <ulna/backend/buffer.hpp>

namespace ulna {

/// Aligned memory that is not initialised. The caller asks its `Context` for room first.
std::shared_ptr<std::byte> allocate_bytes(size_t size);

/// The same for memory that lasts, such as weights and arenas. Huge pages spare it most of its page
/// faults and TLB misses, but are cleared anew for each allocation.
std::shared_ptr<std::byte> allocate_lasting_bytes(size_t size);

/// The same for weights that every run streams from memory. Those too small for huge pages of their
/// own share some with their neighbours.
std::shared_ptr<std::byte> allocate_streamed_bytes(size_t size);

/// Zeros in small pages of their own, which `release_pages` can give back one by one.
std::shared_ptr<std::byte> allocate_pages(size_t size);

/// Frees the whole pages within `range`, which must be private or mapped from a file.
void release_pages(std::span<const std::byte> range);

Buffer copy_to_buffer(std::span<const std::byte> bytes);

}  // namespace ulna
