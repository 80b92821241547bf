#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <string>
#include <vector>

#include <minizip/unzip.h>

#include "formats/tflite/bundle.hpp"

namespace ulna::tflite {

/// A zip archive, which may follow a model. Failures throw `invalid_model`.
class Archive {
 public:
  /// Any bytes must outlive it.
  explicit Archive(const ArchiveSource& source);

  /// Sorted.
  std::vector<std::string> names() const;

  /// One member, checked against its checksum. Nothing is unpacked from one that is too large.
  std::string read(const std::string& name, size_t most_bytes);

 private:
  std::unique_ptr<void, int (*)(unzFile)> zip_;
  std::map<std::string, unz64_file_pos> members_;
};

}  // namespace ulna::tflite
