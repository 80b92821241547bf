#pragma once

// From text to the words that should be numbers, and the rows that they stand in.

#include <cstddef>
#include <string>
#include <string_view>

#include "base/function_ref.hpp"
#include "files/rows.hpp"

namespace ulna::cli {

/// A file's punctuation, which a pass over the whole of it shows.
struct Dialect {
  explicit Dialect(std::string_view content);

  bool commas = false;
  bool semicolons = false;
  bool brackets = false;
  bool points = false;
  /// The first line such as `0,5`, if every line is one whole number or two in that form. Else 0.
  size_t paired_line = 0;
  /// Whether the first line is 0, 1, 2 and so on, as pandas heads columns that have no names.
  bool starts_by_counting = false;

  /// Spreadsheets separate with semicolons where the comma is the decimal mark.
  bool decimal_commas() const { return semicolons && !brackets; }
};

/// Calls `read` with each word and its line's number. Throws at an empty cell that has numbers
/// after it. A row is a line, or else what the innermost square brackets hold.
Rows read_cells(std::string_view content, const Dialect& dialect,
                FunctionRef<void(std::string_view word, size_t line)> read);

/// As much of a word as a message should show.
std::string quote_start(std::string_view word);

}  // namespace ulna::cli
