#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace ulna {

/// The names of classes, as a text file gives them: one a line, or each beside its number.
class Labels {
 public:
  static constexpr size_t most_bytes = size_t{32} << 20;
  static constexpr size_t most_classes = 1'000'000;

  /// Throws `invalid_argument`, naming the line, if the file can be read in more than one way.
  explicit Labels(std::string_view content);

  /// Each name at its number, or else at its line's, counting from 0. Gaps are empty.
  const std::vector<std::string>& by_index() const { return names_; }
  /// A name for each class, or nothing if the file is for another number of them. A list that is
  /// one too long or too short would name every class wrongly.
  std::optional<std::vector<std::string>> for_classes(uint64_t classes) const;
  /// Such as "3 labels", or "labels numbered from 1 to 90".
  const std::string& extent() const { return extent_; }

 private:
  std::vector<std::string> names_;
  bool numbered_ = false;
  std::string extent_;
};

}  // namespace ulna
