#pragma once

#include <vector>

#include "base/buffer.hpp"

namespace ulna {

/// Planning may read a weight several times: to judge it, to pack it, or for each slice of it.
/// While one of these lives, its thread keeps the last range of a model's file that it consumed,
/// and any that it had to read back, so that none is read back twice.
class RecentReads {
 public:
  RecentReads();
  RecentReads(const RecentReads&) = delete;
  RecentReads& operator=(const RecentReads&) = delete;
  ~RecentReads();

  static void note(const Buffer& range, bool was_read_back);

 private:
  RecentReads* outer_;
  Buffer latest_;
  std::vector<Buffer> read_back_;
};

}  // namespace ulna
