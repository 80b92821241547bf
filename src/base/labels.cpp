#include "base/labels.hpp"

#include <algorithm>
#include <cmath>
#include <unordered_map>

#include "base/fail.hpp"
#include "base/parse.hpp"
#include "base/text_files.hpp"

namespace ulna {
namespace {

constexpr size_t npos = std::string_view::npos;
constexpr std::string_view digits = "0123456789";
constexpr size_t longest_quoted_line = 40;

/// A line that has a number beside its name.
struct NumberedLine {
  /// Counting from 0.
  size_t line = 0;
  size_t number = 0;
  std::string name;
  /// Whether nothing but spaces parts the two, as they would within a name.
  bool spaced = false;
};

using Lines = std::vector<std::string_view>;
using NumberedLines = std::vector<NumberedLine>;

/// Without the quotes that a spreadsheet or a program puts round a cell.
std::string unquoted(std::string_view cell) {
  const bool quoted =
      cell.size() >= 2 && cell.front() == cell.back() && (cell[0] == '"' || cell[0] == '\'');
  if (!quoted) return std::string(cell);
  std::string name;
  for (size_t at = 1; at + 1 < cell.size(); ++at) {
    const bool escape = (cell[at] == cell[0] || cell[at] == '\\') && cell[at + 1] == cell[0];
    if (escape && at + 2 < cell.size()) ++at;
    name += cell[at];
  }
  return name;
}

/// Trimmed of blanks, of empty cells, and of the braces round a dictionary.
Lines lines_of(std::string_view content) {
  content = content.substr(0, content.find_last_not_of(" \t\r\n") + 1);
  const bool dictionary = content.starts_with('{') && content.ends_with('}');
  if (dictionary) content = content.substr(1, content.size() - 2);
  Lines lines;
  while (!content.empty()) {
    check_argument(lines.size() < Labels::most_classes, "the limit is {} labels",
                   Labels::most_classes);
    const std::string_view line = trim(take_line(content));
    // A comma may be a class by itself, in a list of characters.
    const bool mark = line.size() == 1;
    lines.push_back(mark ? line : line.substr(0, line.find_last_not_of(" \t,;") + 1));
  }
  while (!lines.empty() && lines.back().empty()) lines.pop_back();
  return lines;
}

size_t class_number(std::string_view numeral) {
  return parse_number<size_t>(numeral).value_or(SIZE_MAX);
}

/// Such as `7.0,cat` or `7E+00;cat`, from a table that holds every number as a real.
std::optional<NumberedLine> real_number_first(std::string_view line) {
  const size_t end = line.find_first_of(",;\t");
  const double number = parse_number<double>(line.substr(0, end)).value_or(-1);
  const bool is_class =
      number >= 0 && number < Labels::most_classes && number == std::floor(number);
  if (end == npos || !is_class) return std::nullopt;
  return NumberedLine{.number = static_cast<size_t>(number),
                      .name = unquoted(trim(line.substr(end + 1)))};
}

/// Such as `7 cat`, `7:cat`, `7. cat`, `7 - cat` or `"7": "cat"`.
std::optional<NumberedLine> number_first(std::string_view line) {
  if (std::optional<NumberedLine> entry = real_number_first(line)) return entry;
  const size_t start = line.find_first_not_of("\"'[(");
  if (start > 1) return std::nullopt;
  const size_t end = std::min(line.find_first_not_of(digits, start), line.size());
  if (end == start) return std::nullopt;
  NumberedLine entry{.number = class_number(line.substr(start, end - start)), .spaced = start == 0};
  std::string_view rest = line.substr(end);
  if (start == 1) {
    if (rest.find_first_of("\"'])") != 0) return std::nullopt;
    rest.remove_prefix(1);
  }
  if (rest.empty()) return entry;
  // Names such as 0.5 and 10-19 go on with another digit.
  if (rest.find_first_of(".-") == 0 && rest.find_first_of(digits) == 1) return std::nullopt;

  std::string_view name = trim(rest);
  const bool marked = name.find_first_of(":,;=|).-") == 0 && (name == rest || name.size() > 1);
  if (marked) name = trim(name.substr(1));
  if (name == rest) return std::nullopt;
  entry.spaced = entry.spaced && !marked && rest[0] == ' ';
  entry.name = unquoted(name);
  return entry;
}

/// Such as `cat,7`, `cat 7` or `"cat": 7`.
std::optional<NumberedLine> number_last(std::string_view line) {
  const size_t start = line.find_last_not_of(digits) + 1;
  if (start == 0 || start == line.size()) return std::nullopt;
  const size_t end = line.find_last_not_of(" \t:,;=", start - 1) + 1;
  if (end == 0 || end == start) return std::nullopt;
  return NumberedLine{.number = class_number(line.substr(start)),
                      .name = unquoted(line.substr(0, end)),
                      .spaced = trim(line.substr(end, start - end), " ").empty()};
}

/// An empty row or a comment. A spreadsheet's errors, such as `#N/A`, are neither.
bool is_remark(std::string_view line) {
  return trim(line, ",;#").empty() || line.starts_with("# ");
}

NumberedLines entries_of(const Lines& lines,
                         std::optional<NumberedLine> (*parse)(std::string_view)) {
  NumberedLines entries;
  for (size_t line = 0; line < lines.size(); ++line) {
    std::optional<NumberedLine> entry = is_remark(lines[line]) ? std::nullopt : parse(lines[line]);
    if (!entry) continue;
    entry->line = line;
    entries.push_back(std::move(*entry));
  }
  return entries;
}

/// In `1 star`, `2 stars`, `3 stars`, and in `class 1`, `class 2`, the numbers are part of the
/// names. So they are where there is nothing else.
bool numbers_are_names(const NumberedLines& entries) {
  if (std::ranges::all_of(entries, &std::string::empty, &NumberedLine::name)) return true;
  if (!std::ranges::all_of(entries, &NumberedLine::spaced)) return false;
  std::unordered_map<std::string_view, size_t> uses;
  return std::ranges::any_of(entries, [&](const NumberedLine& entry) {
    return ++uses[entry.name] > std::max<size_t>(entries.size() / 2, 1);
  });
}

/// Numbers that look like parts of names may yet be those of the classes, if they are 0, 1, 2 and
/// so on. That matters only where they are out of order.
void check_not_shuffled(const NumberedLines& entries) {
  const auto descent = std::ranges::is_sorted_until(entries, {}, &NumberedLine::number);
  if (descent == entries.end() || descent->name.empty()) return;
  std::vector<bool> seen(entries.size());
  for (const NumberedLine& entry : entries) {
    if (entry.number >= seen.size() || seen[entry.number]) return;
    seen[entry.number] = true;
  }
  fail(ErrorKind::invalid_argument,
       "line {}: {} may be a class's number or a part of its name; write each line as `NUMBER: "
       "NAME`",
       descent->line + 1, descent->number);
}

/// The entries of a file whose lines are numbered, and none for a plain list.
NumberedLines numbered_entries(const Lines& lines) {
  const size_t named = lines.size() - std::ranges::count_if(lines, is_remark);
  for (const auto parse : {number_first, number_last}) {
    NumberedLines entries = entries_of(lines, parse);
    if (2 * entries.size() <= named) continue;
    if (numbers_are_names(entries)) {
      if (parse == number_first && entries.size() == named) check_not_shuffled(entries);
      continue;
    }
    const bool starts_low = std::ranges::min(entries, {}, &NumberedLine::number).number <= 1;
    // Names such as `7 up` and `50 cent` start with numbers too.
    const bool marked =
        parse == number_first && !std::ranges::all_of(entries, &NumberedLine::spaced);
    if (entries.size() == named && (starts_low || marked)) return entries;
    if (!starts_low) continue;

    size_t odd = 0;
    while (is_remark(lines[odd]) || parse(lines[odd])) ++odd;
    fail(ErrorKind::invalid_argument,
         "line {}: {} has no number, but most lines have; start each line with its class's number, "
         "and leave out any heading",
         odd + 1, quote(lines[odd].substr(0, longest_quoted_line)));
  }
  return {};
}

/// `entries` are in order of number.
std::vector<std::string> by_number(const NumberedLines& entries) {
  check_argument(entries.back().number < Labels::most_classes,
                 "line {}: the limit is {} labels; start each line with its class's number, from 0",
                 entries.back().line + 1, Labels::most_classes);
  const auto clash =
      std::ranges::adjacent_find(entries, [](const NumberedLine& a, const NumberedLine& b) {
        return a.number == b.number && a.name != b.name;
      });
  if (clash != entries.end()) {
    fail(ErrorKind::invalid_argument,
         "lines {} and {} both name class {}; start each line with a number of its own",
         clash[0].line + 1, clash[1].line + 1, clash->number);
  }
  std::vector<std::string> names(entries.back().number + 1);
  for (const NumberedLine& entry : entries) names[entry.number] = entry.name;
  return names;
}

}  // namespace

Labels::Labels(std::string_view content) {
  const std::string decoded = to_utf8(content);
  check_argument(decoded.find('\0') == npos && is_utf8(decoded),
                 "the file isn't UTF-8 text; save it as that, with one label a line");
  const Lines lines = lines_of(decoded);
  NumberedLines entries = numbered_entries(lines);
  numbered_ = !entries.empty();
  if (!numbered_) {
    names_.resize(lines.size());
    std::ranges::transform(lines, names_.begin(), unquoted);
    extent_ = counted(names_.size() - std::ranges::count(names_, ""), "label");
    return;
  }
  std::ranges::stable_sort(entries, {}, &NumberedLine::number);
  names_ = by_number(entries);
  extent_ = text("labels numbered from {} to {}", entries.front().number, entries.back().number);
}

std::optional<std::vector<std::string>> Labels::for_classes(uint64_t classes) const {
  // A plain list's blank lines are either spacing, or classes without a name.
  std::vector<std::string> names = names_;
  if (!numbered_ && names.size() != classes) {
    names.erase(names.begin(), std::ranges::find_if_not(names, &std::string::empty));
    if (names.size() != classes) std::erase(names, "");
  }
  // ImageNet's list comes with and without a background class, and so do its models.
  if (names.size() == classes + 1 && equals_in_any_case(names.front(), "background")) {
    names.erase(names.begin());
  }
  if (names.size() != classes || classes == 0) return std::nullopt;
  return names;
}

}  // namespace ulna
