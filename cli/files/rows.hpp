#pragma once

#include <cstddef>
#include <optional>

#include <ulna/model.hpp>

namespace ulna::cli {

/// How a text file lays its numbers out. Their count may fit an input by chance, so only this can
/// show that a cell is missing, or that a table has the wrong width.
class Rows {
 public:
  struct Row {
    size_t line = 0;
    size_t numbers = 0;
    /// The separators after the last number: empty cells, or a list that goes on below.
    size_t trailing = 0;
  };

  void add(const Row& row);
  void add_blank(size_t line);

  size_t count() const { return count_; }
  /// Throws unless the rows are of one width, or the input takes them in only one way.
  void check_even(const TensorSpec& spec) const;
  /// Throws unless they suit `shape`, which their numbers fill.
  void check_width(const TensorSpec& spec, const Shape& shape) const;

 private:
  bool is_wrapped_list() const;

  size_t count_ = 0;
  Row first_;
  Row last_;
  /// The first whose width isn't that of `first_`.
  std::optional<Row> odd_;
  bool any_trailing_ = false;
  /// Whether each row but the last is as wide as the first, and ends in one separator.
  bool continued_ = true;
  /// The first blank line that follows a row.
  std::optional<size_t> blank_;
};

}  // namespace ulna::cli
