#include <ulna/profile.hpp>

#include "base/text.hpp"
#include "inspect/markup.hpp"
#include "session/model_access.hpp"

namespace ulna {
namespace {

using markup::escaped;
using markup::time_text;

std::string figure(std::string_view name, const std::string& value) {
  return text("<div><dt>{}</dt><dd>{}</dd></div>", name, value);
}

double rate_of(int64_t multiply_adds, double seconds) {
  return seconds > 0 ? static_cast<double>(multiply_adds) / seconds * 1e-9 : 0;
}

std::string summary(std::span<const Profile::Step> steps, double total, const PlanReport& plan) {
  int64_t multiply_adds = 0;
  uint64_t bytes = 0;
  for (const Profile::Step& step : steps) {
    multiply_adds += step.event.multiply_adds;
    bytes += step.event.bytes;
  }
  return text("<dl>{}{}{}{}{}{}</dl>", figure("Time", time_text(total)),
              figure("Steps", text("{}", steps.size())),
              figure("Multiply-adds", text("{:.2f} M", static_cast<double>(multiply_adds) * 1e-6)),
              figure("Rate", text("{:.1f} GMAC/s", rate_of(multiply_adds, total))),
              figure("Bytes moved", bytes_text(bytes)),
              figure("Arena", bytes_text(plan.memory.arena_bytes)));
}

std::string planning_summary(const Profile::Planning& planning) {
  const std::string fixed_by =
      planning.fixed_by.empty()
          ? ""
          : text(" A new shape needs a new plan because of {}.", escaped(join(planning.fixed_by)));
  return text("<p>This is no part of the time above.{}</p><dl>{}{}{}</dl>", fixed_by,
              figure("In load", time_text(planning.in_load)),
              figure("In the first run", time_text(planning.in_warm_up)),
              figure("In each later run", time_text(planning.in_each_run)));
}

std::string number_cell(double value, const std::string& shown) {
  return text(R"(<td class="number" data-value="{}">{}</td>)", value, shown);
}

std::string long_cell(const std::string& content) {
  return text(R"(<td class="long" title="{0}">{0}</td>)", escaped(content));
}

std::string row_of(const Profile::Step& step, double total) {
  const ProfileEvent& event = step.event;
  const double rate = rate_of(event.multiply_adds, step.time);
  std::vector<std::string> sources;
  sources.reserve(event.sources.size());
  for (const SourceNode& source : event.sources)
    sources.push_back(text("{} {}", source.op, source.name));
  const std::array cells{
      number_cell(event.step, text("{}", event.step)),
      number_cell(step.time, text("{:.1f}", 1e6 * step.time)),
      number_cell(step.time, text("{:.1f}", total > 0 ? 100 * step.time / total : 0)),
      number_cell(rate, rate > 0 ? text("{:.1f}", rate) : ""),
      number_cell(static_cast<double>(event.bytes), bytes_text(event.bytes)),
      long_cell(event.name),
      text("<td>{}</td>", escaped(event.backend)),
      long_cell(event.kernel),
      long_cell(text("{} {}{}", event.shape, event.tensor,
                     step.passes > 1 ? text(", {} passes", step.passes) : "")),
      long_cell(join(sources, " + "))};
  return text("<tr>{}</tr>\n", join(cells, ""));
}

std::string table_of(std::span<const Profile::Step> steps, double total) {
  std::string headings;
  const auto add = [&](std::string_view style, std::initializer_list<std::string_view> names) {
    for (const std::string_view name : names) {
      headings += text(R"(<th class="{}"><button>{}</button></th>)", style, name);
    }
  };
  add("number", {"#", "µs", "%", "GMAC/s", "Moved"});
  add("long", {"Operator"});
  add("", {"Back end"});
  add("long", {"Kernel"});
  add("long wide", {"Result", "From"});
  std::string rows;
  for (const Profile::Step& step : steps) rows += row_of(step, total);
  return text("<table><thead><tr>{}</tr></thead><tbody>\n{}</tbody></table>", headings, rows);
}

std::string setup_of(const Session& session, int runs) {
  const Options& options = session.options();
  return text("{}. Back ends {}; {}, {}{}{}. Each time is the median of {}.",
              session.model().format(), join(options.backends), options.isa,
              counted(options.threads, "thread"), options.exact ? ", exact" : "",
              options.fast_math ? ", fast math" : "", counted(runs, "run"));
}

}  // namespace

std::string Profile::to_html(const Session& session, const std::vector<Shape>& shapes) const {
  const std::vector<Step> all = steps();
  const PlanReport plan = shapes.empty() ? session.report() : session.report(shapes);
  double total = 0;
  for (const Step& step : all) total += step.time;
  const std::string name = std::filesystem::path(ModelAccess::name(session.model())).filename();
  return text(
      R"(<!DOCTYPE html>
<html lang="en"><head><meta charset="utf-8">
<meta name="viewport" content="width=device-width, initial-scale=1">
<meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'; script-src 'unsafe-inline'">
<title>{0}: Ulna profile</title><style>{1}</style></head><body>
<h1>{0}</h1><p>{2}</p>
{3}
<h2>Planning</h2>{10}
<h2>Where the time goes</h2><p>Each bar is an operator of the file, and each segment is a step. Point at one to see which.</p>
{4}
<h2>Memory plan</h2><p>Each rectangle is a tensor, or in orange a step's scratch memory: its lifetime across, and its place in the arena upwards. Without sharing they would take {5}.{6}</p>
{7}
<h2>Steps</h2><p>Choose a heading to sort by it.</p>
{8}
<script>{9}</script></body></html>
)",
      escaped(name), markup::page_style, escaped(setup_of(session, runs_)),
      summary(all, total, plan), markup::time_chart(all, total),
      bytes_text(plan.memory.unshared_bytes),
      plan.complete ? "" : " Only the steps before the first branch on a run's values are shown.",
      markup::memory_chart(plan), table_of(all, total), markup::page_script,
      planning_summary(planning_));
}

}  // namespace ulna
