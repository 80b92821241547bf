#include "session/foreign_files.hpp"

#include <algorithm>
#include <array>

#include "base/fail.hpp"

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
    {0, "GGUF",
     "this is a GGUF file, which Ulna doesn't read; docs/language.md says how to get the same "
     "model as ONNX"},
    {4, "\0\0\0\0{\""sv,
     "this is a safetensors file, which has weights but no graph; export the model to ONNX, as "
     "docs/language.md shows for language models"},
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

void refuse_foreign_file(const InputFile& file) {
  constexpr int64_t enough = 512;
  std::vector<std::byte> head(std::min(file.stamp().size, enough));
  if (!file.read(0, head)) head.clear();
  const std::string_view diagnosis = diagnose_foreign_file(head);
  check_model(diagnosis.empty(), "{}: {}", file.path().string(), diagnosis);
}

std::string diagnose_foreign_folder(const std::filesystem::path& folder) {
  const auto has = [&](std::string_view extension) {
    return !files_ending_in(folder, extension).empty();
  };
  if (has(".onnx") || !files_ending_in(folder / "onnx", ".onnx").empty()) return {};
  if (!has(".gguf") && !has(".safetensors")) return {};
  return text("the model in this folder is {}; docs/language.md says how to get it as ONNX",
              has(".gguf") ? "a GGUF file, which Ulna doesn't read"
                           : "in safetensors files, which have weights but no graph");
}

void refuse_language_folder(const std::filesystem::path& path) {
  std::error_code unreadable;
  if (!std::filesystem::is_directory(path, unreadable)) return;
  const std::string diagnosis = diagnose_foreign_folder(path);
  check_model(diagnosis.empty(), "{}: {}", path.string(), diagnosis);
  for (const char* name : {"genai_config.json", "generation_config.json"}) {
    if (!std::filesystem::exists(path / name, unreadable)) continue;
    fail(ErrorKind::io,
         "{}: this is a language model's directory; give it to a Generator or to `ulna chat`, as "
         "docs/language.md shows, or give the model file inside it",
         path.string());
  }
}

std::vector<std::filesystem::path> files_ending_in(const std::filesystem::path& folder,
                                                   std::string_view extension) {
  std::vector<std::filesystem::path> files;
  std::error_code unreadable;
  for (std::filesystem::directory_iterator entry(folder, unreadable), end; entry != end;
       entry.increment(unreadable)) {
    if (entry->path().extension() == extension) files.push_back(entry->path());
  }
  std::ranges::sort(files);
  return files;
}

}  // namespace ulna
