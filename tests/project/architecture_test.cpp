// The listings in docs/architecture.md are what the engine makes of examples/tour/block.onnx.

#include <fstream>
#include <map>
#include <sstream>

#include <gtest/gtest.h>

#include <ulna/ulna.hpp>

#include "base/text.hpp"
#include "passes/passes.hpp"
#include "program/whole_graph.hpp"
#include "session/model_access.hpp"

namespace ulna {
namespace {

/// With values numbered as they appear, since compilers evaluate a formula's terms in any order.
std::string listing_of(const Graph& graph) {
  std::istringstream lines(to_string(graph));
  std::map<int, size_t> numbers;
  std::string listing;
  for (char next = 0; lines.get(next);) {
    listing += next;
    if (int id = 0; (next == '%' || next == '#') && lines >> id) {
      listing += std::to_string(numbers.try_emplace(id, numbers.size()).first->second);
    }
  }
  return listing;
}

class Architecture : public testing::Test {
 protected:
  Graph traced() const {
    return whole_graph(Context(), ModelAccess::code(model_), {&model_.inputs()[0].info.shape, 1},
                       false);
  }
  PlanReport report() const { return Session(model_, {.threads = 1, .isa = "portable"}).report(); }

  static void expect_shown(const std::string& listing) {
    std::ostringstream page;
    page << std::ifstream(ULNA_ROOT "/docs/architecture.md").rdbuf();
    EXPECT_NE(page.view().find("```\n" + listing + "```"), std::string_view::npos)
        << "docs/architecture.md should show:\n"
        << listing;
  }

 private:
  Model model_ = Model::load(ULNA_ROOT "/examples/tour/block.onnx");
};

TEST_F(Architecture, ShowsTheTracedGraph) {
  expect_shown(listing_of(traced()));
}

TEST_F(Architecture, ShowsTheSimplifiedGraph) {
  expect_shown(listing_of(simplify(Context(), traced(), {})));
}

TEST_F(Architecture, ShowsTheSteps) {
  std::string listing = "step  operator     back end  kernel\n";
  int index = 0;
  for (const PlanReport::Step& step : report().steps) {
    listing += text("{:<6}{:<13}{:<10}{}\n", index++, step.op, step.backend, step.kernel);
  }
  expect_shown(listing);
}

TEST_F(Architecture, ShowsTheArena) {
  constexpr size_t column = 12;
  const PlanReport plan = report();
  std::map<size_t, std::string> rows;
  for (const PlanReport::Block& block : plan.memory.blocks) {
    const size_t width = column * (block.last - block.first + 1);
    std::string bar = text("[ {} KiB ", block.bytes / 1024);
    bar.resize(width - 2, '-');
    std::string& row = rows[block.offset];
    row.resize(std::max(row.size(), column * block.first + width - 1), ' ');
    row.replace(column * block.first, width - 1, bar + "]");
  }
  std::string listing = "offset";
  for (size_t step = 0; step < plan.steps.size(); ++step) listing += text("      step {}", step);
  listing += "\n";
  for (const auto& [offset, row] : rows) listing += text("{:>2} KiB    {}\n", offset / 1024, row);
  expect_shown(listing);
}

}  // namespace
}  // namespace ulna
