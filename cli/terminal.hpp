#pragma once

// Text for people. Names and labels come from users' files, so nothing here prints a control
// character that a terminal would act on.

#include <string>
#include <string_view>
#include <vector>

#include "base/text.hpp"

namespace ulna::cli {

/// Writes to standard output as it is. Throws if that fails, as on a full disk.
void print(std::string_view content);
/// The same for one line, with any control characters in it escaped.
void print_line(std::string_view line = "");
/// Sends both of those to standard error from now on, because a file is going to standard output.
void divert_printing();
/// Writes a message to standard error.
void complain(std::string_view message) noexcept;

/// Indented columns, each as wide as its widest cell.
class Table {
 public:
  /// `alignment` has an `l` or an `r` for each column.
  explicit Table(std::string alignment) : alignment_(std::move(alignment)) {}

  void add(std::vector<std::string> cells);
  void print() const;

 private:
  std::string alignment_;
  std::vector<std::vector<std::string>> rows_;
};

/// A percentage on standard error, if that is a terminal. It erases itself at the end.
class Progress {
 public:
  explicit Progress(std::string activity);
  Progress(const Progress&) = delete;
  Progress& operator=(const Progress&) = delete;
  ~Progress();

  void show(double fraction);

 private:
  std::string activity_;
  bool on_terminal_;
  int shown_ = -1;
};

}  // namespace ulna::cli
