#pragma once

#include <vector>

#include "base/buffer.hpp"

namespace ulna {

/// Planning may read a weight several times: to judge it, to pack it, or for each slice of it.
/// While one of these lives, its thread keeps the range of a model's file that it last consumed, if
/// that is small, and any that it has to read back again and again.
class RecentReads {
 public:
  RecentReads();
  RecentReads(const RecentReads&) = delete;
  RecentReads& operator=(const RecentReads&) = delete;
  ~RecentReads();

  static void note(const Buffer& range, int read_backs);

 private:
  RecentReads* outer_;
  Buffer latest_;
  std::vector<Buffer> read_back_;
};

}  // namespace ulna
