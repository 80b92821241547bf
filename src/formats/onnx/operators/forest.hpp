#pragma once

#include <cstdint>
#include <memory>
#include <vector>

#include "formats/onnx/node.hpp"

namespace ulna::onnx {

/// Decision trees as a file has them. They may share nodes.
struct Trees {
  /// By the codes that `TreeEnsemble` has for them.
  enum class Test : uint8_t { at_most, less, at_least, greater, equal, unequal, member, leaf };

  struct Vote {
    int64_t target;
    double weight;
  };

  struct Node {
    Test test = Test::leaf;
    bool passes_if_missing = false;
    int64_t feature = 0;
    double limit = 0;
    /// Places in `nodes`.
    int64_t passed = 0;
    int64_t failed = 0;
    std::vector<double> members{};
    std::vector<Vote> votes{};
  };

  std::vector<Node> nodes;
  std::vector<int64_t> roots;
  int64_t targets = 1;
  /// What becomes of the votes for one target. Without any, its score is 0.
  ReduceKind aggregate = ReduceKind::sum;
  /// Whether any limit or weight is a float64.
  bool is_wide = false;
};

/// The same trees with one kind of test, as `op::Forest` takes them.
class Forest {
 public:
  explicit Forest(const Trees& trees);

  /// In float64 if the trees or the features are, and otherwise in float32.
  Term scores(Term features) const;

 private:
  struct Tables;

  std::shared_ptr<const Tables> tables_;
};

}  // namespace ulna::onnx
