#include "session/foreign_files.hpp"

#include <algorithm>
#include <array>

namespace ulna {
namespace {

using namespace std::string_view_literals;

struct ForeignFormat {
  size_t offset;
  std::string_view magic;
  std::string_view diagnosis;
};

constexpr std::string_view pickle =
    "this is a Python pickle, such as a PyTorch checkpoint; export the model to ONNX";
constexpr std::string_view is_image = "this is an image, not a model; give the model first";
constexpr std::string_view compressed = "this is a compressed file; unpack the model from it";

constexpr auto foreign_formats = std::to_array<ForeignFormat>({
    {0, "version https://git-lfs",
     "this is a Git LFS pointer, not the model itself; fetch it with `git lfs pull`"},
    {0, "/annex/objects/",
     "this is a git-annex pointer, not the model itself; fetch it with `git annex get`"},
    {0, "PK\x03\x04",
     "this is a zip archive, as PyTorch checkpoints and .keras files are; unpack the "
     "model if it holds one, or export it to ONNX or TFLite"},
    {0, "\x80\x02", pickle},
    {0, "\x80\x03", pickle},
    {0, "\x80\x04", pickle},
    {0, "\x80\x05", pickle},
    {0, "\x89HDF", "this is an HDF5 file, as Keras writes; convert the model to TFLite"},
    {0, "GGUF", "this is a GGUF file; export the model to ONNX"},
    {4, "\0\0\0\0{\""sv,
     "this is a safetensors file, which has weights but no graph; export the model to ONNX"},
    {4, "ORTM", "this is in ONNX Runtime's own format; give the ONNX file it came from"},
    {0, "\x1f\x8b", compressed},
    {0, "\xfd\x37zXZ", compressed},
    {257, "ustar\0"sv, "this is a tar archive; unpack the model from it"},
    {0, "\x93NUMPY", "this is a NumPy array, not a model; give the model first"},
    {0, "\x89PNG", is_image},
    {0, "\xff\xd8\xff", is_image},
});

/// Whether the text starts with a tag, as web pages and servers' error replies do.
bool is_markup(std::string_view content) {
  constexpr std::string_view byte_order_mark_and_blanks = "\xef\xbb\xbf \t\r\n";
  const size_t start = content.find_first_not_of(byte_order_mark_and_blanks);
  if (start == std::string_view::npos || content[start] != '<') return false;
  return std::ranges::none_of(content.substr(start, 64), [](unsigned char c) { return c < '\t'; });
}

}  // namespace

std::string_view diagnose_foreign_file(std::span<const std::byte> bytes) {
  const std::string_view content(reinterpret_cast<const char*>(bytes.data()), bytes.size());
  if (content.empty()) return "the file is empty; download or export the model again";
  for (const auto& [offset, magic, diagnosis] : foreign_formats) {
    if (offset < content.size() && content.substr(offset).starts_with(magic)) return diagnosis;
  }
  if (is_markup(content)) {
    return "this is an HTML or XML page, not a model; download the raw file, not the page about it";
  }
  return {};
}

}  // namespace ulna
