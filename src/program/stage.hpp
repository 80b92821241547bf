#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <variant>
#include <vector>

#include "base/symbols.hpp"
#include "program/environment.hpp"
#include "program/moving_axes.hpp"
#include "program/sequence_op.hpp"

namespace ulna {

/// What a stage assumed about a slot that it read.
struct Guard {
  Slot slot = Slot::none;
  TensorInfo info;
  /// Set if the slot held a constant.
  std::optional<Key> key{};
  /// Set if a shape or a branch depended on the elements of a run-time tensor.
  std::optional<Buffer> elements{};
  /// The axes whose extents are symbols, and so may differ from `info`.
  Axes moving{};
  /// Set for a list, constant or not, in which some elements are symbols.
  std::optional<KnownList> list{};

  bool holds(const Environment& environment) const;
};

/// A stretch of a program whose shapes and branches are known before it runs: one core graph, and
/// how the slots connect to it. It serves any environment in which all its guards hold.
struct Stage {
  /// A slot that takes an output of the graph.
  struct Result {
    Slot slot = Slot::none;
    int output = 0;
  };
  /// A slot that takes the start of an output, as far along `axis` as output `count` says.
  struct Trim {
    Slot slot = Slot::none;
    int output = 0;
    int axis = 0;
    int count = 0;
  };
  /// A slot that takes what another held before the stage.
  struct Forward {
    Slot slot = Slot::none;
    Slot from = Slot::none;
  };
  /// A slot that takes a constant.
  struct Folded {
    Slot slot = Slot::none;
    Value value;
  };

  /// A slot that takes a list that is computed from extents.
  struct Listed {
    Slot slot = Slot::none;
    TensorInfo info;
    ExtentList elements;
  };

  /// An output of the graph, what a slot held before the stage, or a constant.
  using Operand = std::variant<int, Slot, Value>;
  /// A list that gains an item.
  struct Appended {
    Slot list = Slot::none;
    Operand item;
    int32_t source = -1;
  };
  /// A slot that takes the sequence which `op` makes.
  struct Sequenced {
    Slot slot = Slot::none;
    SequenceOp op;
    std::vector<Operand> operands;
    int32_t source = -1;
  };

  /// Whether its guards hold. If so, `values` is left with that of each of its formulas.
  bool serves(const Environment& environment, std::vector<int64_t>& values) const;

  std::vector<Guard> guards;
  /// Null, and empty, unless extents move. The symbols have guards of their own.
  std::shared_ptr<const Symbols> symbols;
  MovingAxes moving_axes;
  /// One for each input of the graph.
  std::vector<Slot> inputs;
  std::vector<Result> results;
  std::vector<Trim> trims;
  std::vector<Forward> forwards;
  std::vector<Folded> constants;
  std::vector<Listed> lists;
  std::vector<Appended> appends;
  std::vector<Sequenced> sequences;
  /// Slots that nothing reads after this stage.
  std::vector<Slot> released;
  /// The place at which the program goes on.
  size_t next = 0;
  /// Whether it ended for want of the elements of a tensor that was only described.
  bool cut_short = false;
};

}  // namespace ulna
