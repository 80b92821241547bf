#include "base/recent_reads.hpp"

#include <utility>

namespace ulna {
namespace {

/// A larger range would add too much to the peak, beside its transposed and packed forms.
constexpr size_t largest_kept = size_t{4} << 20;

thread_local RecentReads* current_reads = nullptr;

}  // namespace

RecentReads::RecentReads() : outer_(std::exchange(current_reads, this)) {}

RecentReads::~RecentReads() {
  current_reads = outer_;
}

void RecentReads::note(const Buffer& range, int read_backs) {
  if (current_reads == nullptr) return;
  current_reads->latest_ = range.bytes.size() <= largest_kept ? range : Buffer();
  if (read_backs > 1) current_reads->read_back_.push_back(range);
}

}  // namespace ulna
