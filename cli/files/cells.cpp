#include "files/cells.hpp"

#include <algorithm>
#include <utility>

#include "base/fail.hpp"
#include "base/parse.hpp"
#include "base/text_files.hpp"

namespace ulna::cli {
namespace {

constexpr size_t npos = std::string_view::npos;

bool has(std::string_view words, char mark) {
  return words.find(mark) != npos;
}

bool is_whole(std::string_view word) {
  return !word.empty() && word.find_first_not_of("0123456789") == npos;
}

/// A comment starts with a lone `#`. Spreadsheets write errors such as `#N/A`, which are not that.
std::string_view without_comment(std::string_view line) {
  return trim(line) == "#" ? "" : line.substr(0, line.find("# "));
}

/// Such as `-2`, `-2,75` or `1,5E-3`.
bool reads_with_decimal_comma(std::string_view line) {
  if (line.starts_with('-') || line.starts_with('+')) line.remove_prefix(1);
  line = line.substr(0, line.find_first_of("eE"));
  const size_t comma = line.find(',');
  return is_whole(line.substr(0, comma)) && (comma == npos || is_whole(line.substr(comma + 1)));
}

bool counts_from_zero(std::string_view line) {
  size_t next = 0;
  for (; !line.empty(); ++next) {
    const std::string_view cell = line.substr(0, line.find_first_of(",;\t"));
    if (parse_number<size_t>(trim(cell, "\"")) != next) return false;
    line.remove_prefix(std::min(cell.size() + 1, line.size()));
  }
  return next > 1;
}

class CellReader {
 public:
  CellReader(const Dialect& dialect, FunctionRef<void(std::string_view, size_t)> read)
      : dialect_(dialect), read_(read) {}

  Rows read(std::string_view content) && {
    while (!content.empty()) read_line(take_line(content));
    end_row();
    return rows_;
  }

 private:
  void read_line(std::string_view written) {
    ++line_;
    std::string_view line = without_comment(written);
    // That is how a column's empty cell is written, to tell it from a blank line.
    check_filled(trim(line) != "\"\"");
    if (trim(line, " \t\v\f,;\"").empty()) {
      if (line == written) rows_.add_blank(line_);
      return;
    }
    for (size_t end = 0; (end = line.find(']')) != npos;) {
      read_part(line.substr(0, end));
      end_row();
      depth_ = std::max(depth_ - 1, 0);
      line = trim(line.substr(end + 1));
      if (line.starts_with(',')) line.remove_prefix(1);
    }
    read_part(line);
    if (depth_ == 0) end_row();
  }

  /// A line, or a part of one that has no closing bracket.
  void read_part(std::string_view part) {
    depth_ += static_cast<int>(std::ranges::count(part, '['));
    if (trim(part, " \t[").empty()) return;
    const char separator = separator_in(part);
    const size_t end = part.find_last_not_of(separator == ';' ? " \t;" : " \t,") + 1;
    row_.trailing = std::ranges::count(part.substr(end), separator);
    check_filled(depth_ == 0 || row_.trailing <= 1);
    part = part.substr(0, end);
    if (!has(part, separator)) return read_words(part);

    std::string_view previous;
    for (size_t start = 0; start <= part.size();) {
      const std::string_view cell = part.substr(start, part.find(separator, start) - start);
      if (std::ranges::count(cell, '"') % 2 != 0) {
        fail_as_split(trim(part.substr(start, part.find('"', start + cell.size()) - start), " \""));
      }
      read_cell(cell, separator);
      if (separator == ',') check_not_split(previous, cell);
      previous = cell;
      start += cell.size() + 1;
    }
  }

  char separator_in(std::string_view part) const {
    if (dialect_.semicolons) return ';';
    // Tabs may just indent a list.
    const std::string_view inner = trim(part);
    const bool indented = dialect_.brackets || (has(inner, ' ') && !has(inner, '\t'));
    return dialect_.commas || indented ? ',' : '\t';
  }

  void read_cell(std::string_view cell, char separator) {
    const std::string_view bare = trim(cell, " \t[\"");
    check_filled(!bare.empty());
    if (separator != '\t' && bare.find_first_of(blanks) != npos) fail_as_split(bare);
    read_words(bare);
  }

  /// In `1,05` and `12,000` the zeros show that the comma is within a number, unless they pad the
  /// cells to one length. Nor does anyone write the whole number -0.
  void check_not_split(std::string_view before, std::string_view cell) const {
    if (!is_whole(cell) || !is_whole(trim(before, " -"))) return;
    const bool padded = cell.size() > 1 && cell[0] == '0' && cell.size() != before.size();
    if (padded || (before == "-0" && dialect_.paired_line > 0)) {
      fail_as_split(text("{},{}", before, cell));
    }
  }

  void read_words(std::string_view words) {
    while (!(words = trim(words)).empty()) {
      const std::string_view word = words.substr(0, words.find_first_of(blanks));
      words.remove_prefix(word.size());
      check_filled(word != "\"\"");
      const std::string_view bare = trim(word, "[\"");
      if (bare.empty()) continue;
      if (row_.numbers++ == 0) row_.line = line_;
      read_(bare, line_);
    }
  }

  void end_row() {
    if (row_.numbers > 0) rows_.add(row_);
    row_ = {};
  }

  void check_filled(bool filled) const {
    check_argument(filled, "line {} has an empty field; fill in its number", line_);
  }

  [[noreturn]] void fail_as_split(std::string_view words) const {
    fail(ErrorKind::invalid_argument,
         "line {}: {} is not one number; separate numbers in one way, use a point for decimals, "
         "and leave out headings and marks for thousands",
         line_, quote_start(words));
  }

  const Dialect& dialect_;
  FunctionRef<void(std::string_view, size_t)> read_;
  Rows rows_;
  Rows::Row row_;
  size_t line_ = 0;
  /// How many square brackets are open.
  int depth_ = 0;
};

}  // namespace

Dialect::Dialect(std::string_view content) {
  bool first = true;
  bool all_paired = true;
  for (size_t number = 1; !content.empty(); ++number) {
    const std::string_view line = trim(without_comment(take_line(content)));
    if (line.empty()) continue;
    if (std::exchange(first, false)) starts_by_counting = counts_from_zero(line);
    if (!commas && has(line, ',')) {
      commas = true;
      paired_line = number;
    }
    semicolons = semicolons || has(line, ';');
    brackets = brackets || has(line, '[');
    points = points || has(line, '.');
    all_paired = all_paired && reads_with_decimal_comma(line);
  }
  if (!all_paired) paired_line = 0;
}

Rows read_cells(std::string_view content, const Dialect& dialect,
                FunctionRef<void(std::string_view word, size_t line)> read) {
  return CellReader(dialect, read).read(content);
}

std::string quote_start(std::string_view word) {
  constexpr size_t longest = 40;
  return quote(word.substr(0, longest));
}

}  // namespace ulna::cli
