#include "os/cache_folder.hpp"

#include <algorithm>
#include <array>
#include <charconv>
#include <chrono>
#include <cstring>
#include <fstream>
#include <optional>
#include <unordered_map>
#include <vector>

#include <fcntl.h>
#include <sys/stat.h>

#include <ulna/backend/cache.hpp>
#include <ulna/error.hpp>

#include "base/arithmetic.hpp"
#include "base/text.hpp"
#include "os/draft_file.hpp"
#include "os/process.hpp"

// An entry is its content, and then a seal: a hash of its key and that content.
//
// A large file is hashed once, and a small entry notes the result beside the file's stamp. Any
// write changes a stamp. A restart voids all notes, since a loss of power can damage a file unseen.
//
// Reading a small entry touches it. A large one must keep its stamp, so its note shows its last
// use.

namespace ulna {
namespace {

namespace fs = std::filesystem;
using namespace std::chrono_literals;

/// For a hash and the stamp that the file then had.
struct Note {
  Key stamp;
  Key digest;
};

template <class Plain>
std::span<const std::byte> bytes_of(const Plain& value) {
  return std::as_bytes(std::span(&value, 1));
}

Key name_of_note(const FileStamp& stamp) {
  return Key{}.with("note", stamp.device, stamp.inode);
}

Key key_of_stamp(const FileStamp& stamp) {
  static const Key boot = [] {
    std::string id;
    std::ifstream("/proc/sys/kernel/random/boot_id") >> id;
    return id.empty() ? Key::unique() : Key{}.with(id);
  }();
  return boot.with("stamp", bytes_of(stamp));
}

/// A file system's clock moves in ticks, so a new file could be written again and keep its stamp.
bool is_settled(const FileStamp& stamp) {
  const std::chrono::nanoseconds modified(stamp.modified);
  const auto tick = modified % 1s == 0s ? 2000ms : 20ms;
  return std::chrono::system_clock::now().time_since_epoch() - modified > tick;
}

std::string name_of(const Key& key) {
  return text("{:016x}{:016x}", key.high, key.low);
}

std::optional<Key> key_named(const std::string& name) {
  constexpr size_t digits = 16;
  if (name.size() != 2 * digits) return std::nullopt;
  Key key;
  std::from_chars(name.data(), &name[digits], key.high, 16);
  std::from_chars(&name[digits], name.data() + name.size(), key.low, 16);
  return name_of(key) == name ? std::optional(key) : std::nullopt;
}

uint64_t room_taken(uint64_t size) {
  constexpr uint64_t block = 4096;
  return round_up(size, block);
}

/// A file that is named as an entry is.
struct Listed {
  Key key;
  uint64_t bytes;
  int64_t last_used;
};

std::vector<Listed> list_by_age(const fs::path& folder) {
  std::unordered_map<Key, FileStamp, Key::Hash> stamps;
  std::error_code error;
  for (fs::directory_iterator file(folder, error), end; file != end; file.increment(error)) {
    const std::optional<Key> key = key_named(file->path().filename());
    const std::optional<FileStamp> stamp = key ? FileStamp::of(file->path()) : std::nullopt;
    if (key && stamp) stamps.emplace(*key, *stamp);
  }
  std::vector<Listed> files;
  for (const auto& [key, stamp] : stamps) {
    const auto note = stamps.find(name_of_note(stamp));
    const int64_t noted = note == stamps.end() ? 0 : note->second.changed;
    files.push_back({key, room_taken(stamp.size), std::max(stamp.changed, noted)});
  }
  // A note goes after its entry, which was last used at the same time.
  std::ranges::sort(files, {}, [](const Listed& file) {
    return std::pair(file.last_used, UINT64_MAX - file.bytes);
  });
  return files;
}

}  // namespace

CacheFolder CacheFolder::as_private_as(fs::perms permissions) const {
  CacheFolder folder = *this;
  folder.permissions_ &= permissions | fs::perms::owner_all;
  return folder;
}

fs::path CacheFolder::entry(const Key& key) const {
  return path_ / name_of(key);
}

Buffer CacheFolder::map(const Key& key, bool remembers_check) const {
  if (path_.empty()) return {};
  Buffer content;
  FileStamp stamp;
  try {
    const InputFile file(entry(key));
    content = file.map();
    stamp = file.stamp();
  } catch (const Error&) {
    return {};
  }
  if (content.bytes.size() < sizeof(Key)) return {};
  const std::span<const std::byte> seal = content.bytes.last(sizeof(Key));
  content.bytes = content.bytes.first(content.bytes.size() - sizeof(Key));
  const auto hash = [&] { return Key{}.with(content.bytes); };
  const Key expected = key.with(remembers_check ? digest_of(stamp, hash) : hash());
  return std::ranges::equal(seal, bytes_of(expected)) ? content : Buffer{};
}

Buffer CacheFolder::read(const Key& key) const {
  Buffer content = map(key, false);
  const std::array<timespec, 2> dates{{{.tv_nsec = UTIME_NOW}, {.tv_nsec = UTIME_OMIT}}};
  if (!content.bytes.empty()) utimensat(AT_FDCWD, entry(key).c_str(), dates.data(), 0);
  return content;
}

Buffer CacheFolder::read_large(const Key& key) const {
  return map(key, true);
}

void CacheFolder::write(const Key& key, std::span<const std::byte> content) const {
  if (path_.empty() || room_taken(content.size() + sizeof(Key)) > limit_) return;
  // What is there is stale or damaged, and may be another user's.
  unlink(entry(key).c_str());
  try {
    DraftFile draft(entry(key), permissions_);
    draft.append(content);
    draft.append(bytes_of(key.with(Key{}.with(content))));
    draft.commit();
  } catch (const Error&) {  // NOLINT(bugprone-empty-catch): a full disk only costs time.
  }
}

void CacheFolder::write_large(const Key& key, std::span<const std::byte> content) const {
  write(key, content);
  // Dated long ago, so that even a write within this tick changes its stamp.
  const std::array<timespec, 2> dates{{{.tv_nsec = UTIME_OMIT}, {.tv_sec = 1}}};
  utimensat(AT_FDCWD, entry(key).c_str(), dates.data(), 0);
}

Key CacheFolder::digest_of(const FileStamp& stamp, FunctionRef<Key()> digest) const {
  Note note{};
  if (const Buffer saved = read(name_of_note(stamp)); saved.bytes.size() == sizeof note) {
    std::memcpy(&note, saved.bytes.data(), sizeof note);
    if (note.stamp == key_of_stamp(stamp)) return note.digest;
  }
  const bool lasts = is_settled(stamp);
  note = {key_of_stamp(stamp), digest()};
  if (lasts) write(name_of_note(stamp), bytes_of(note));
  return note.digest;
}

void CacheFolder::trim() const noexcept try {
  if (path_.empty()) return;
  const std::vector<Listed> files = list_by_age(path_);
  uint64_t total = 0;
  for (const Listed& file : files) total += file.bytes;
  for (auto file = files.begin(); file != files.end() && total > limit_; ++file) {
    // Only its seal shows that a file is an entry, and not one of the user's that is named alike.
    if (map(file->key, false).owner) unlink(entry(file->key).c_str());
    total -= file->bytes;
  }
} catch (const std::bad_alloc&) {  // NOLINT(bugprone-empty-catch): the next write trims it.
}

fs::path user_cache_folder() {
  const fs::path caches = environment_variable("XDG_CACHE_HOME");
  if (caches.is_absolute()) return caches / "ulna";
  const fs::path home = environment_variable("HOME");
  return home.is_absolute() ? home / ".cache/ulna" : "";
}

Buffer read_cache(const fs::path& folder, const Key& key) {
  return CacheFolder(folder).read(key);
}

void write_cache(const fs::path& folder, const Key& key, std::span<const std::byte> content) {
  CacheFolder(folder).write(key, content);
}

}  // namespace ulna
