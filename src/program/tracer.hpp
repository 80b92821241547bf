#pragma once

#include <cstddef>
#include <memory>
#include <string>

#include "program/environment.hpp"
#include "program/flow.hpp"
#include "program/moving_axes.hpp"
#include "program/stage.hpp"

namespace ulna {

struct Trace {
  Stage stage;
  Graph graph;
};

/// A program with what tracing needs to know about it.
struct Traceable {
  /// Verifies the program, as `Flow` does.
  explicit Traceable(Program source);

  /// `Conv "stem/conv"`, for an index from `Program::add_source`.
  std::string describe_node(int32_t source) const;

  Program program;
  Flow flow;
  /// Taken from `program`, because graphs share them.
  std::shared_ptr<const SourceNames> names;
};

/// Evaluates the program from `start` as far as that can be done without running anything. It stops
/// before a loop's start, a `Watch`, an operation on a sequence that only a run can do, or a branch
/// or shape that depends on what the stage itself computes, and after a node with a trimmed output.
/// One that starts within a loop may go round to where it started. Errors name the source node.
///
/// What `freedom` allows becomes symbols. If the trace needs the number for one, it throws
/// `MustBeFixed`.
Trace trace(const Context& context, const Traceable& code, size_t start,
            const Environment& environment, bool exact, Freedom& freedom);
/// The same with every extent fixed.
inline Trace trace(const Context& context, const Traceable& code, size_t start,
                   const Environment& environment, bool exact) {
  Freedom nothing;
  return trace(context, code, start, environment, exact, nothing);
}

}  // namespace ulna
