#pragma once

#include <filesystem>
#include <span>
#include <vector>

#include <saved_generated.h>

#include "base/function_ref.hpp"
#include "formats/saved/layout.hpp"
#include "formats/saved/package.hpp"
#include "os/model_file.hpp"

// The header, the structure and the checksum, whatever the data is.

namespace ulna::saved {

inline constexpr std::string_view remedy_for_damage =
    "copy it again as a binary file, or save the model again";

/// From the start of a file of `size` bytes, which it agrees with.
Header verified_header(std::span<const std::byte> head, uint64_t size);
const wire::Model& verified_structure(std::span<const std::byte> bytes);

/// A file, all of whose bytes have been checked. They must be held while this is in use.
struct Container {
  explicit Container(std::shared_ptr<const ModelFile> content);

  std::shared_ptr<const ModelFile> file;
  Header header;
  const wire::Model* structure = nullptr;
  std::span<const std::byte> data;
};

Package read_package(const Container& container);

/// The data's blocks are asked for one at a time, and each is padded to `data_alignment`.
void write_container(const std::filesystem::path& path, const wire::ModelT& structure,
                     uint64_t data_bytes, size_t blocks, FunctionRef<Buffer(size_t)> block);

}  // namespace ulna::saved
