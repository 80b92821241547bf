#include "formats/onnx/external_path.hpp"

#include <algorithm>
#include <optional>

#include "base/fail.hpp"

namespace ulna::onnx {
namespace {

namespace fs = std::filesystem;

bool is_beneath(const fs::path& path, const fs::path& folder) {
  return std::ranges::mismatch(folder, path).in1 == folder.end();
}

fs::path real_path(const fs::path& path) {
  std::error_code error;
  fs::path real = fs::canonical(path, error);
  if (error) {
    fail(ErrorKind::io, "can't open its external data {}: {}; keep that file beside the model",
         quote(path.string()), error.message());
  }
  return real;
}

/// The folder that a link points into, wherever a second link may lead from there.
std::optional<fs::path> linked_folder(const fs::path& link) {
  std::error_code error;
  const fs::path target = link.parent_path() / fs::read_symlink(link, error);
  if (error) return std::nullopt;
  return real_path(target.has_parent_path() ? target.parent_path() : ".");
}

/// In a Hugging Face cache, a model and its data are links into their repository's folder of blobs.
/// A blob is a file, or else a link into the store that all repositories share.
bool is_in_same_repository(const fs::path& model, const fs::path& data) {
  const std::optional<fs::path> blobs = linked_folder(model);
  if (!blobs || linked_folder(data) != blobs) return false;
  const fs::path place = real_path(data).parent_path();
  const fs::path repository = blobs->parent_path();
  const bool is_in_a_cache = blobs->filename() == "blobs" &&
                             repository.filename().native().find("--") != std::string::npos;
  return place == *blobs ||
         (is_in_a_cache && place.parent_path() == repository.parent_path() / "blobs");
}

}  // namespace

fs::path external_path(const fs::path& model, std::string_view location) {
  check_argument(!model.empty(),
                 "its data is in the file {}, so load the model from its path, not from memory",
                 quote(location));
  const fs::path relative = fs::path(location).lexically_normal();
  const bool confined = !relative.empty() && relative.is_relative() && *relative.begin() != "..";
  check_model(confined && location.find('\0') == std::string_view::npos,
              "its external data {} is not a path inside the model's folder", quote(location));

  const fs::path folder = real_path(model.has_parent_path() ? model.parent_path() : ".");
  fs::path target = real_path(folder / relative);
  check_model(is_beneath(target, folder) ||
                  target.parent_path() == real_path(model).parent_path() ||
                  is_in_same_repository(model, folder / relative),
              "its external data {} is a link out of the model's folder; copy the file there",
              quote(location));
  return target;
}

}  // namespace ulna::onnx
