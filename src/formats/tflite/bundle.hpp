#pragma once

#include <cstddef>
#include <filesystem>
#include <optional>
#include <span>
#include <string>
#include <variant>
#include <vector>

// MediaPipe's `.task` files: zip archives of models, and of other such archives. `head` is how the
// source begins.

namespace ulna::tflite {

/// A file, or bytes in memory.
using ArchiveSource = std::variant<std::filesystem::path, std::span<const std::byte>>;

/// Such as "hand_landmarker.task/hand_detector.tflite". Empty unless it is a bundle.
std::vector<std::string> list_bundled(std::span<const std::byte> head, const ArchiveSource& source);

/// The content of one of those. A lone one needs no name. Nothing if the source is no bundle, and
/// no name is given.
std::optional<std::string> read_bundled(std::span<const std::byte> head,
                                        const ArchiveSource& source, const std::string& name);

}  // namespace ulna::tflite
