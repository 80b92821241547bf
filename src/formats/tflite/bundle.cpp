#include "formats/tflite/bundle.hpp"

#include <algorithm>
#include <climits>

#include "base/fail.hpp"
#include "base/function_ref.hpp"
#include "formats/tflite/archive.hpp"

namespace ulna::tflite {
namespace {

/// MediaPipe puts up to three zeros first, which align the first model.
bool starts_like_archive(std::span<const std::byte> head) {
  const std::string_view start(reinterpret_cast<const char*>(head.data()),
                               std::min<size_t>(head.size(), 7));
  const size_t place = start.find("PK\x03\x04");
  return place != std::string_view::npos && place == start.find_first_not_of('\0');
}

using Visit =
    FunctionRef<void(const std::string& path, Archive& archive, const std::string& member)>;

/// `room` is what the inner archives may still unpack to, which bounds the work.
void for_each_model(Archive& archive, const std::string& prefix, int depth, size_t& room,
                    Visit visit) {
  constexpr int deepest = 3;
  for (const std::string& member : archive.names()) {
    if (member.ends_with(".tflite")) visit(prefix + member, archive, member);
    if (!member.ends_with(".task")) continue;
    check_model(depth < deepest, "its bundles nest more than {} deep", deepest);
    const std::string content = archive.read(member, room);
    room -= content.size();
    Archive inner(std::as_bytes(std::span(content)));
    for_each_model(inner, text("{}{}/", prefix, member), depth + 1, room, visit);
  }
}

void for_each_model(const ArchiveSource& source, Visit visit) {
  Archive archive(source);
  size_t room = INT_MAX;
  for_each_model(archive, "", 0, room, visit);
}

}  // namespace

std::vector<std::string> list_bundled(std::span<const std::byte> head,
                                      const ArchiveSource& source) {
  std::vector<std::string> paths;
  if (!starts_like_archive(head)) return paths;
  try {
    const Archive whole(source);
  } catch (const Error&) {
    // It is then diagnosed as any other file that is no model.
    return paths;
  }
  for_each_model(source, [&](const std::string& path, Archive&, const std::string&) {
    paths.push_back(path);
  });
  return paths;
}

std::optional<std::string> read_bundled(std::span<const std::byte> head,
                                        const ArchiveSource& source, const std::string& name) {
  std::vector<std::string> paths = list_bundled(head, source);
  if (paths.empty()) {
    check_argument(name.empty(), "this is no bundle of models, so it has no member {}",
                   quote(name));
    return std::nullopt;
  }
  const std::string wanted = name.empty() && paths.size() == 1 ? paths.front() : name;
  const bool is_there = std::ranges::count(paths, wanted) > 0;
  for (std::string& path : paths) path = quote(path);
  check_argument(is_there, "{}; choose one of its members: {}",
                 name.empty() ? "this is a bundle of several models"
                              : text("the bundle has no model {}", quote(name)),
                 join(paths));
  std::string content;
  for_each_model(source, [&](const std::string& path, Archive& archive, const std::string& member) {
    if (path == wanted) content = archive.read(member, INT_MAX);
  });
  return content;
}

}  // namespace ulna::tflite
