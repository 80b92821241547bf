#pragma once

#include <cstdint>
#include <functional>
#include <vector>

#include "graph/builder.hpp"

namespace ulna {

/// What one node of a file sees while it is turned into core operators, once shapes are known.
class TracedNode {
 public:
  virtual Builder& builder() = 0;
  /// Whether the user asked for the source's own rounding. Most lowerings just name their rule and
  /// never ask: this is for those that need other nodes to be exact.
  virtual bool exact() const = 0;
  /// Whether the shapes are only a guess at those of a run, which the user's code shouldn't see.
  virtual bool is_guess() const = 0;

  virtual int input_count() const = 0;
  virtual int output_count() const = 0;
  /// False if the file omits it, or lists fewer.
  virtual bool has_input(int index) const = 0;
  virtual bool has_output(int index) const = 0;

  /// Throws `invalid_model` if it is omitted.
  virtual ValueId input(int index) = 0;
  /// The input as a constant, for when a shape depends on its elements. If they are known only at
  /// run time, this ends the stage (by an exception that is not an `Error`), and the node is
  /// lowered again for each value that turns up. So ask for nothing else this way.
  virtual ValueId known_input(int index) = 0;
  /// The same, except that a short list of integers may move, whether it is computed from extents
  /// or found by the run. Read it with `Builder::read_extents`.
  virtual ValueId extents_input(int index) = 0;

  /// Does nothing if the output is omitted.
  virtual void set_output(int index, ValueId value) = 0;
  /// The output is the first `count` indices of `padded` along `axis`, where `count` is one int64
  /// that is computed at run time. The stage ends after this node.
  virtual void set_trimmed_output(int index, ValueId padded, int axis, ValueId count) = 0;

  std::vector<int64_t> known_integers(int index) {
    return builder().read_integers(known_input(index));
  }
  std::vector<double> known_reals(int index) { return builder().read_reals(known_input(index)); }

 protected:
  ~TracedNode() = default;
};

/// Lowers one node. An importer reads and checks the node's attributes once, at load, and captures
/// them here. It may then be called many times, from any thread. Its errors needn't name the node.
using LowerNode = std::function<void(TracedNode&)>;

}  // namespace ulna
