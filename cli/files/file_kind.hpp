#pragma once

// What a file holds, as far as its first bytes show.

#include <string_view>

namespace ulna::cli {

enum class FileKind {
  // What the command writes.
  array,
  saved_model,
  tosa_model,
  trace,
  page,
  plan_graph,
  tensor_text,
  // What it doesn't.
  image,
  tflite_model,
  numbers,
  other_binary,
  other_text
};

FileKind kind_of(std::string_view start);

/// Such as "a picture".
std::string_view describe(FileKind kind);

/// The extension that says that a file is meant to be of a kind that the command writes.
std::string_view extension_of(FileKind kind);

}  // namespace ulna::cli
