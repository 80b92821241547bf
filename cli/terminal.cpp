#include "terminal.hpp"

#include <algorithm>
#include <cerrno>
#include <cstdio>
#include <cstring>

#include "base/fail.hpp"
#include "os/process.hpp"

namespace ulna::cli {
namespace {

bool diverted = false;

bool is_control(unsigned char byte) {
  return byte < ' ' || byte == 0x7F;
}

std::string escaped(std::string_view words) {
  std::string safe;
  for (const unsigned char byte : words) {
    safe += is_control(byte) ? text("\\x{:02x}", byte) : std::string(1, static_cast<char>(byte));
  }
  return safe;
}

/// Counts UTF-8 characters, not bytes.
size_t width_of(const std::string& cell) {
  return std::ranges::count_if(cell, [](unsigned char byte) { return (byte & 0xC0) != 0x80; });
}

}  // namespace

void print(std::string_view content) {
  std::FILE* const stream = diverted ? stderr : stdout;
  std::fwrite(content.data(), 1, content.size(), stream);
  if (std::fflush(stream) != 0 || std::ferror(stream) != 0) {
    fail(ErrorKind::io, "can't write to standard output: {}", std::strerror(errno));
  }
}

void print_line(std::string_view line) {
  print(escaped(line) + "\n");
}

void divert_printing() {
  diverted = true;
}

void complain(std::string_view message) noexcept {
  std::fputs("ulna: ", stderr);
  for (const unsigned char byte : message) {
    std::fprintf(stderr, is_control(byte) && byte != '\n' ? "\\x%02x" : "%c", byte);
  }
  std::fputc('\n', stderr);
}

void Table::add(std::vector<std::string> cells) {
  for (std::string& cell : cells) cell = escaped(cell);
  cells.resize(alignment_.size());
  rows_.push_back(std::move(cells));
}

void Table::print() const {
  std::vector<size_t> widths(alignment_.size());
  for (const auto& row : rows_) {
    for (size_t i = 0; i < row.size(); ++i) widths[i] = std::max(widths[i], width_of(row[i]));
  }
  for (const auto& row : rows_) {
    std::string line;
    for (size_t i = 0; i < row.size(); ++i) {
      if (widths[i] == 0) continue;
      const std::string padding(widths[i] - width_of(row[i]), ' ');
      line +=
          alignment_[i] == 'r' ? text("  {}{}", padding, row[i]) : text("  {}{}", row[i], padding);
    }
    line.erase(line.find_last_not_of(' ') + 1);
    print_line(line);
  }
}

Progress::Progress(std::string activity)
    : activity_(std::move(activity)), on_terminal_(is_standard_error_a_terminal()) {}

Progress::~Progress() {
  if (shown_ >= 0) std::fputs("\r\x1b[K", stderr);
}

void Progress::show(double fraction) {
  const int percent = static_cast<int>(100 * std::min(fraction, 1.0));
  if (!on_terminal_ || percent == shown_) return;
  shown_ = percent;
  std::fprintf(stderr, "\r%s %d%%", activity_.c_str(), percent);
}

}  // namespace ulna::cli
