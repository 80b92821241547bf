#include <algorithm>
#include <array>
#include <map>

#include <ulna/report.hpp>

#include "base/text.hpp"
#include "base/text_files.hpp"

namespace ulna {
namespace {

constexpr std::array colours{"#cfe2f3", "#fce5cd", "#d9ead3", "#ead1dc", "#fff2cc", "#d9d2e9"};

/// A fused step may stand for a whole model.
constexpr size_t most_sources_shown = 4;
/// Graphviz refuses a string of more than 16 KiB.
constexpr size_t longest_line = 160;
constexpr size_t most_refusals_shown = 8;

/// The length of the UTF-8 character that `words` starts with, or 0 if it is malformed.
size_t character_length(std::string_view words) {
  if (static_cast<unsigned char>(words[0]) < 0x80) return 1;
  for (const size_t length : {2, 3, 4}) {
    if (is_utf8(words.substr(0, length))) return length;
  }
  return 0;
}

/// Text that Graphviz shows as it is, though it gives meaning to backslashes and to entities.
std::string escape(std::string_view words) {
  std::string escaped;
  while (!words.empty()) {
    if (escaped.size() >= longest_line) return escaped + "...";
    const size_t length = character_length(words);
    const char first = words[0];
    if (length == 0 || static_cast<unsigned char>(first) < ' ' || first == '\x7f') {
      escaped += text("\\\\x{:02x}", static_cast<unsigned char>(first));
    } else if (first == '&') {
      escaped += "&amp;";
    } else {
      if (first == '"' || first == '\\') escaped += '\\';
      escaped += words.substr(0, length);
    }
    words.remove_prefix(std::max<size_t>(length, 1));
  }
  return escaped;
}

std::string label(std::vector<std::string> lines) {
  for (std::string& line : lines) line = escape(line);
  return text("label=\"{}\"", join(lines, "\\n"));
}

std::string label_of(const PlanReport::Step& step) {
  std::vector<std::string> lines{step.op};
  for (size_t i = 0; i < std::min(step.sources.size(), most_sources_shown); ++i) {
    const auto& [op, name] = step.sources[i];
    lines.push_back(name.empty() ? op : text("{} {}", op, name));
  }
  if (step.sources.size() > most_sources_shown) {
    lines.push_back(text("and {} more", step.sources.size() - most_sources_shown));
  }
  lines.push_back(step.kernel.empty() ? step.backend : text("{}: {}", step.backend, step.kernel));
  for (size_t i = 0; i < std::min(step.refusals.size(), most_refusals_shown); ++i) {
    lines.push_back(text("declined: {} {}", step.refusals[i].backend, step.refusals[i].reason));
  }
  return label(std::move(lines));
}

std::string words_for(PlanReport::Transfer transfer) {
  return transfer == PlanReport::Transfer::export_import ? "export and import"
                                                         : to_string(transfer);
}

class DotWriter {
 public:
  explicit DotWriter(const PlanReport& report) : report_(report), writers_(report.tensors.size()) {
    for (const PlanReport::Edge& edge : report.edges) edges_.emplace(edge.tensor, &edge);
  }

  std::string write() && {
    dot_ =
        "digraph plan {\n  node [shape=box, style=filled, fontname=\"sans-serif\"];\n"
        "  edge [fontname=\"sans-serif\", fontsize=10];\n";
    for (size_t i = 0; i < report_.inputs.size(); ++i) {
      writers_.at(report_.inputs[i]) = add_port(text("input{}", i), report_.inputs[i]);
    }
    for (size_t i = 0; i < report_.steps.size(); ++i) add_step(text("step{}", i), report_.steps[i]);
    for (size_t i = 0; i < report_.outputs.size(); ++i) {
      add_arrow(report_.outputs[i], add_port(text("output{}", i), report_.outputs[i]), "caller");
    }
    return std::move(dot_) + "}\n";
  }

 private:
  std::string add_port(std::string node, int tensor) {
    dot_ += text("  {} [shape=ellipse, fillcolor=white, {}];\n", node,
                 label({report_.tensors.at(tensor).name}));
    return node;
  }

  void add_step(const std::string& node, const PlanReport::Step& step) {
    const size_t colour = colours_.emplace(step.backend, colours_.size()).first->second;
    dot_ += text("  {} [fillcolor=\"{}\", {}];\n", node, colours[colour % colours.size()],
                 label_of(step));
    // A transfer out to the caller runs on the back end that it leaves.
    const bool transfer = step.sources.empty() && (step.op == "copy" || step.op == "import");
    for (const int input : step.inputs) add_arrow(input, node, step.backend, transfer);
    for (const int output : step.outputs) writers_.at(output) = node;
  }

  void add_arrow(int tensor, const std::string& reader, const std::string& backend,
                 bool transfer = false) {
    if (writers_.at(tensor).empty()) return;
    std::vector<std::string> lines{to_string(report_.tensors[tensor].info)};
    for (auto [next, end] = edges_.equal_range(tensor); next != end; ++next) {
      const PlanReport::Edge& edge = *next->second;
      if (edge.to == backend || (transfer && edge.to == "caller")) {
        lines.push_back(text("{} to {}: {}", edge.from, edge.to, words_for(edge.transfer)));
      }
    }
    const std::string_view style = lines.size() > 1 ? "style=bold, " : "";
    dot_ += text("  {} -> {} [{}{}];\n", writers_[tensor], reader, style, label(std::move(lines)));
  }

  const PlanReport& report_;
  /// The node that gives each tensor.
  std::vector<std::string> writers_;
  std::multimap<int, const PlanReport::Edge*> edges_;
  std::map<std::string, size_t> colours_;
  std::string dot_;
};

}  // namespace

std::string to_dot(const PlanReport& report) {
  return DotWriter(report).write();
}

}  // namespace ulna
