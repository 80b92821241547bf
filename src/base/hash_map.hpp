#pragma once

#include <functional>

#include <tsl/robin_map.h>

namespace ulna {

/// For tables with an entry for each node or tensor, where `std::unordered_map` misses the cache
/// several times for each. An insertion invalidates references into it. Its size is a prime,
/// because the standard hash of a pointer or an integer doesn't mix the bits.
///
/// Abseil's map needs a library that Debian builds unfit for static linking into libulna, and
/// Boost's needs a release that Debian 12 can't install beside its usual one.
template <class Key, class Mapped, class Hash = std::hash<Key>>
using HashMap = tsl::robin_pg_map<Key, Mapped, Hash>;

}  // namespace ulna
