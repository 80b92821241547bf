#include "base/recent_reads.hpp"

#include <utility>

namespace ulna {
namespace {

thread_local RecentReads* current_reads = nullptr;

}  // namespace

RecentReads::RecentReads() : outer_(std::exchange(current_reads, this)) {}

RecentReads::~RecentReads() {
  current_reads = outer_;
}

void RecentReads::note(const Buffer& range, bool was_read_back) {
  if (current_reads == nullptr) return;
  current_reads->latest_ = range;
  if (was_read_back) current_reads->read_back_.push_back(range);
}

}  // namespace ulna
