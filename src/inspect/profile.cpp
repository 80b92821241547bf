#include <algorithm>
#include <functional>

#include <ulna/profile.hpp>

namespace ulna {
namespace {

using EventKind = ProfileEvent::Kind;

double median_of(std::vector<double> times) {
  const auto middle = times.begin() + (std::ssize(times) - 1) / 2;
  std::ranges::nth_element(times, middle);
  return *middle;
}

/// What one step came to in one run.
struct StepTotal {
  const ProfileEvent* first = nullptr;
  int64_t passes = 0;
  double time = 0;
  double device_time = 0;
  int64_t multiply_adds = 0;
  uint64_t bytes = 0;
};

std::map<int, StepTotal> totals_of(const std::vector<ProfileEvent>& run) {
  std::map<int, StepTotal> totals;
  for (const ProfileEvent& event : run) {
    if (event.kind == EventKind::backend) totals[event.step].device_time += event.duration;
    // Other kinds of event lie within or between these two, and would count twice.
    if (event.kind != EventKind::step && event.kind != EventKind::copy) continue;
    StepTotal& total = totals[event.step];
    if (total.passes++ == 0) total.first = &event;
    total.time += event.duration;
    total.multiply_adds += event.multiply_adds;
    total.bytes += event.bytes;
  }
  return totals;
}

SourceNode leader_of(const ProfileEvent& event) {
  return event.sources.empty() ? SourceNode{event.name, ""} : event.sources.front();
}

std::vector<std::string> slowest_first(const std::map<std::string, double>& times) {
  std::multimap<double, std::string, std::greater<>> sorted;
  for (const auto& [name, time] : times) sorted.emplace(time, name);
  std::vector<std::string> names;
  for (const auto& [time, name] : sorted) names.push_back(name);
  return names;
}

}  // namespace

void Profile::add(std::vector<ProfileEvent> run) {
  for (const auto& [step, total] : totals_of(run)) {
    if (total.first == nullptr) continue;
    Samples& samples = samples_[{step, total.first->name, total.first->origin}];
    if (samples.times.empty()) {
      samples.first = *total.first;
      samples.first.multiply_adds = total.multiply_adds;
      samples.first.bytes = total.bytes;
      samples.passes = total.passes;
    }
    samples.device_times.push_back(total.device_time);
    samples.times.push_back(std::max(total.time, total.device_time));
  }
  ++runs_;
  planning_.in_each_run += (count_planning(run) - planning_.in_each_run) / runs_;
  latest_ = std::move(run);
}

void Profile::add_warm_up(const std::vector<ProfileEvent>& run) {
  planning_.in_warm_up += count_planning(run);
}

double Profile::count_planning(const std::vector<ProfileEvent>& run) {
  double time = 0;
  for (const ProfileEvent& event : run) {
    if (event.kind != EventKind::planning && event.kind != EventKind::resizing) continue;
    time += event.duration;
    if (!event.origin.empty() && std::ranges::count(planning_.fixed_by, event.origin) == 0)
      planning_.fixed_by.push_back(event.origin);
  }
  return time;
}

std::vector<Profile::Step> Profile::steps() const {
  std::vector<Step> steps;
  steps.reserve(samples_.size());
  for (const auto& [key, samples] : samples_) {
    steps.push_back(
        {samples.first, median_of(samples.times), median_of(samples.device_times), samples.passes});
  }
  return steps;
}

std::vector<Profile::Node> Profile::nodes() const {
  std::vector<Node> nodes;
  std::map<std::string, size_t> places;
  for (const Step& step : steps()) {
    const ProfileEvent& event = step.event;
    const SourceNode source = leader_of(event);
    // Nodes without names can't be told apart, so each of their steps stands alone.
    const auto [place, is_new] = places.try_emplace(to_string(source), nodes.size());
    if (is_new || source.name.empty()) {
      place->second = nodes.size();
      nodes.push_back({.source = source});
    }
    Node& node = nodes[place->second];
    for (const SourceNode& other : event.sources) {
      const bool is_first = &other == event.sources.data();
      if (!is_first && (other.name.empty() ||
                        std::ranges::count(node.fused, other.name, &SourceNode::name) == 0)) {
        node.fused.push_back(other);
      }
    }
    node.steps.push_back(event.step);
    node.time += step.time;
    node.multiply_adds += event.multiply_adds;
    node.bytes += event.bytes;
  }
  return nodes;
}

std::vector<Profile::Operator> Profile::operators() const {
  std::map<std::string, Operator> by_name;
  std::map<std::string, std::map<std::string, double>> kinds;
  std::map<std::string, double> times;
  for (const Step& step : steps()) {
    const ProfileEvent& event = step.event;
    const std::string name = leader_of(event).op;
    Operator& group = by_name[name];
    group.op = name;
    group.steps.push_back(event.step);
    times[name] = group.time += step.time;
    group.multiply_adds += event.multiply_adds;
    group.bytes += event.bytes;
    kinds[name][event.name + " on " + event.backend] += step.time;
  }
  for (const Node& node : nodes()) ++by_name[node.source.op].nodes;

  std::vector<Operator> operators;
  for (const std::string& name : slowest_first(times)) {
    operators.emplace_back(std::move(by_name[name])).runs_as = slowest_first(kinds[name]);
  }
  return operators;
}

}  // namespace ulna
