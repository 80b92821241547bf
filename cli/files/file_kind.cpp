#include "files/file_kind.hpp"

#include <algorithm>
#include <cctype>

#include "files/image.hpp"
#include "files/npy.hpp"

namespace ulna::cli {
namespace {

bool has_flatbuffer_identifier(std::string_view start, std::string_view identifier) {
  return start.size() >= 8 && start.substr(4, 4) == identifier;
}

/// ExecuteNetwork's one line: `name, Type : 1 2 3 `.
bool is_tensor_text(std::string_view start) {
  const size_t colon = start.rfind(" : ");
  if (colon == std::string_view::npos || start.find('\n') != std::string_view::npos) return false;
  return start.rfind(", ", colon) != std::string_view::npos &&
         start.find_first_not_of("0123456789.+-e infa", colon + 3) == std::string_view::npos;
}

/// Text that starts as an input does, after any byte-order mark.
bool is_numbers(std::string_view start) {
  const size_t first = start.find_first_not_of(" \t\r\n[\"+-.\xEF\xBB\xBF");
  return first != std::string_view::npos &&
         std::isdigit(static_cast<unsigned char>(start[first])) != 0;
}

bool is_binary(std::string_view start) {
  return std::ranges::any_of(start,
                             [](unsigned char c) { return c < ' ' && std::isspace(c) == 0; });
}

}  // namespace

FileKind kind_of(std::string_view start) {
  if (is_npy(start)) return FileKind::array;
  if (start.starts_with("ULNA\r\n")) return FileKind::saved_model;
  if (has_flatbuffer_identifier(start, "TOSA")) return FileKind::tosa_model;
  if (has_flatbuffer_identifier(start, "TFL3")) return FileKind::tflite_model;
  if (!image_format(start).empty()) return FileKind::image;
  if (start.starts_with(R"({"traceEvents":)")) return FileKind::trace;
  if (start.starts_with("<!DOCTYPE html>") &&
      start.find(": Ulna profile</title>") != std::string_view::npos) {
    return FileKind::page;
  }
  if (start.starts_with("digraph plan {")) return FileKind::plan_graph;
  if (is_tensor_text(start)) return FileKind::tensor_text;
  if (is_binary(start)) return FileKind::other_binary;
  return is_numbers(start) ? FileKind::numbers : FileKind::other_text;
}

std::string_view describe(FileKind kind) {
  switch (kind) {
    case FileKind::array: return "an array";
    case FileKind::saved_model: return "a saved model";
    case FileKind::tosa_model: return "a TOSA model";
    case FileKind::trace: return "a trace";
    case FileKind::page: return "a profile's page";
    case FileKind::plan_graph: return "a plan's graph";
    case FileKind::tensor_text: return "an output as text";
    case FileKind::image: return "a picture";
    case FileKind::tflite_model: return "a TFLite model";
    case FileKind::numbers: return "numbers";
    case FileKind::other_binary: return "a model or other binary data";
    case FileKind::other_text: break;
  }
  return "other text";
}

std::string_view extension_of(FileKind kind) {
  switch (kind) {
    case FileKind::array: return ".npy";
    case FileKind::saved_model: return ".ulna";
    case FileKind::tosa_model: return ".tosa";
    case FileKind::trace: return ".json";
    case FileKind::page: return ".html";
    case FileKind::plan_graph: return ".dot";
    default: return ".txt";
  }
}

}  // namespace ulna::cli
