#pragma once

#include <cstdint>
#include <map>
#include <string>
#include <tuple>
#include <vector>

#include <ulna/export.hpp>
#include <ulna/report.hpp>
#include <ulna/session.hpp>

namespace ulna {

/// Where the time goes, over as many runs as it is given. Times are in seconds.
class ULNA_API Profile {
 public:
  struct Step {
    /// From the first run that reached the step. Its `multiply_adds` and `bytes` cover all passes.
    ProfileEvent event;
    /// The median for one run. For a step that only queues kernels, it is theirs.
    double time = 0;
    /// The part of that which the back end timed itself, as on a GPU.
    double device_time = 0;
    /// How often that first run did the step, which is more than once in a loop.
    int64_t passes = 1;
  };

  /// The steps that one node of the model's file leads.
  struct Node {
    SourceNode source;
    /// Nodes whose work those steps also do, and which can't be timed apart.
    std::vector<SourceNode> fused;
    std::vector<int> steps;
    double time = 0;
    int64_t multiply_adds = 0;
    uint64_t bytes = 0;
  };

  /// The steps that the nodes of one operator of the file lead.
  struct Operator {
    /// Such as "GRU".
    std::string op;
    int nodes = 0;
    std::vector<int> steps{};
    /// What those steps are, such as "conv+add on cpu". The slowest kind comes first.
    std::vector<std::string> runs_as{};
    double time = 0;
    int64_t multiply_adds = 0;
    uint64_t bytes = 0;
  };

  /// The time that went on making plans, packing weights and fitting plans to new extents. None of
  /// it is in any step's time.
  struct Planning {
    double in_load = 0;
    double in_warm_up = 0;
    /// The mean over the runs that were added.
    double in_each_run = 0;
    /// The nodes that kept free extents from moving.
    std::vector<std::string> fixed_by{};
  };

  /// Adds the result of `Session::profile`.
  void add(std::vector<ProfileEvent> run);
  /// The same for a run of which only the planning counts.
  void add_warm_up(const std::vector<ProfileEvent>& run);
  /// Counts `Session::preparation_time`.
  void add_preparation(double seconds) { planning_.in_load += seconds; }
  int runs() const { return runs_; }

  std::vector<Step> steps() const;
  /// In the order in which they start.
  std::vector<Node> nodes() const;
  /// The slowest comes first.
  std::vector<Operator> operators() const;
  const Planning& planning() const { return planning_; }

  /// The latest run as Chrome's trace JSON, which Perfetto opens.
  std::string to_trace() const;
  /// A page that needs no other file and no network. It also shows the memory plan of `session`,
  /// for inputs of these `shapes` if there are any.
  std::string to_html(const Session& session, const std::vector<Shape>& shapes = {}) const;

 private:
  /// A number, an operator and an origin. Runs that take other branches give a number to others.
  using StepKey = std::tuple<int, std::string, std::string>;

  struct Samples {
    ProfileEvent first;
    int64_t passes = 0;
    std::vector<double> times{};
    std::vector<double> device_times{};
  };

  /// Notes what kept extents from moving, and gives the time.
  double count_planning(const std::vector<ProfileEvent>& run);

  int runs_ = 0;
  Planning planning_;
  std::map<StepKey, Samples> samples_;
  std::vector<ProfileEvent> latest_;
};

}  // namespace ulna
