#include <algorithm>
#include <bit>
#include <utility>

#include "base/text.hpp"
#include "inspect/markup.hpp"

namespace ulna::markup {
namespace {

constexpr double width = 1130;

std::string chart(std::string_view label, double height, const std::string& content) {
  return text(R"(<svg role="img" aria-label="{}" viewBox="0 0 {} {}">{}</svg>)", label, width,
              height, content);
}

struct Rectangle {
  double x;
  double y;
  double width;
  double height;
};

std::string rectangle(const Rectangle& area, std::string_view style, const std::string& title) {
  return text(
      R"(<rect class="{}" x="{:.1f}" y="{:.1f}" width="{:.2f}" height="{:.2f}"><title>{}</title></rect>)",
      style, area.x, area.y, area.width, area.height, escaped(title));
}

std::string words(double x, double y, std::string_view anchor, const std::string& content,
                  std::string_view style = "") {
  return text(R"(<text class="{}" x="{:.1f}" y="{:.1f}" text-anchor="{}">{}</text>)", style, x, y,
              anchor, escaped(content));
}

std::string level(double left, double y, std::string_view style = "") {
  return text(R"(<line class="{0}" x1="{1}" x2="{2}" y1="{3:.1f}" y2="{3:.1f}"/>)", style, left,
              width, y);
}

struct Bar {
  std::string label;
  double time = 0;
  std::vector<const Profile::Step*> steps{};
};

std::vector<Bar> bars_of(std::span<const Profile::Step> steps) {
  std::vector<Bar> bars;
  for (const Profile::Step& step : steps) {
    const std::vector<SourceNode>& sources = step.event.sources;
    const std::string& label = sources.empty() ? step.event.name : sources.front().op;
    auto bar = std::ranges::find(bars, label, &Bar::label);
    if (bar == bars.end()) bar = bars.insert(bar, {label});
    bar->time += step.time;
    bar->steps.push_back(&step);
  }
  std::ranges::stable_sort(bars, std::greater{}, &Bar::time);

  constexpr size_t most_bars = 12;
  if (bars.size() <= most_bars) return bars;
  Bar rest{text("{} other operators", bars.size() - most_bars + 1)};
  for (; bars.size() >= most_bars; bars.pop_back()) {
    rest.time += bars.back().time;
    rest.steps.insert(rest.steps.end(), bars.back().steps.begin(), bars.back().steps.end());
  }
  bars.push_back(std::move(rest));
  return bars;
}

/// A long name loses its middle, since its start may be only a domain.
std::string shortened(const std::string& label) {
  constexpr size_t half = 19;
  if (label.size() <= 2 * half) return label;
  return text("{}…{}", label.substr(0, half), label.substr(label.size() - half));
}

/// Where each memory starts, when they are stacked. Adds their sizes to `total`.
std::map<std::string, size_t> bases_of(const std::vector<PlanReport::Block>& blocks,
                                       size_t& total) {
  std::map<std::string, size_t> sizes;
  for (const PlanReport::Block& block : blocks) {
    sizes[block.memory] = std::max(sizes[block.memory], block.offset + block.bytes);
  }
  for (auto& [memory, size] : sizes) total += std::exchange(size, total);
  return sizes;
}

}  // namespace

std::string time_chart(std::span<const Profile::Step> steps, double total) {
  constexpr double left = 270;
  constexpr double right = 130;
  constexpr double pitch = 26;
  const std::vector<Bar> bars = bars_of(steps);
  if (total <= 0) return "";
  const double scale = (width - left - right) / std::ranges::max(bars, {}, &Bar::time).time;
  std::string content;
  double y = 0;
  for (const Bar& bar : bars) {
    content += words(left - 10, y + 17, "end", shortened(bar.label), "label");
    double x = left;
    for (const Profile::Step* step : bar.steps) {
      const ProfileEvent& event = step->event;
      content += rectangle({x, y + 3, step->time * scale, pitch - 6}, "",
                           text("step {}: {}, {} on {}, {}", event.step, time_text(step->time),
                                event.name, event.backend, event.origin));
      x += step->time * scale;
    }
    content += words(x + 8, y + 17, "start",
                     text("{}, {:.1f}%", time_text(bar.time), 100 * bar.time / total));
    y += pitch;
  }
  return chart("Time by operator", y, content);
}

std::string memory_chart(const PlanReport& plan) {
  constexpr double left = 70;
  constexpr double top = 22;
  constexpr double bottom = 300;
  size_t total = 0;
  const std::map<std::string, size_t> bases = bases_of(plan.memory.blocks, total);
  if (total == 0) return "";
  const double step_width = (width - left) / static_cast<double>(plan.steps.size());
  const auto y_of = [&](size_t offset) {
    return bottom - (bottom - top) * static_cast<double>(offset) / static_cast<double>(total);
  };

  std::string content;
  for (size_t offset = 0; offset <= total; offset += std::bit_ceil(total / 6 + 1)) {
    content +=
        level(left, y_of(offset)) + words(left - 8, y_of(offset) + 4, "end", bytes_text(offset));
  }
  const int64_t steps = std::ssize(plan.steps);
  const int64_t stride = steps <= 20 ? 1 : steps <= 100 ? 5 : (steps / 200 + 1) * 10;
  for (int64_t step = 0; step < steps; step += stride) {
    content += words(left + (static_cast<double>(step) + 0.5) * step_width, bottom + 16, "middle",
                     text("{}", step));
  }
  content += words(left + (width - left) / 2, bottom + 34, "middle", "step");
  for (const PlanReport::Block& block : plan.memory.blocks) {
    const size_t start = bases.at(block.memory) + block.offset;
    const double y = y_of(start + block.bytes);
    content += rectangle({left + block.first * step_width, y,
                          (block.last - block.first + 1) * step_width, y_of(start) - y},
                         block.name.starts_with("scratch of step") ? "scratch" : "",
                         text("{}: {} of {} memory, steps {} to {}", block.name,
                              bytes_text(block.bytes), block.memory, block.first, block.last));
  }
  const double bound = y_of(std::min(plan.memory.lower_bound_bytes, total));
  content +=
      level(left, bound, "bound") + words(width, bound - 6, "end", "peak of live bytes", "label");
  return chart("The memory plan", bottom + 40, content);
}

}  // namespace ulna::markup
