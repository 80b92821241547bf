#pragma once

#include <cstddef>
#include <map>
#include <memory>
#include <span>
#include <string>

#include <minizip/unzip.h>

namespace ulna::tflite {

/// The zip archive that ends a model's file. Failures throw `invalid_model`.
class Archive {
 public:
  /// `file` must outlive it.
  explicit Archive(std::span<const std::byte> file);

  /// One member, checked against its checksum. Nothing is unpacked from one that is too large.
  std::string read(const std::string& name, size_t most_bytes);

 private:
  std::unique_ptr<void, int (*)(unzFile)> zip_;
  std::map<std::string, unz64_file_pos> members_;
};

}  // namespace ulna::tflite
