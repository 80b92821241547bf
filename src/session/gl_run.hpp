#pragma once

#include <ulna/gl.hpp>

#include "session/engine.hpp"

namespace ulna {

/// A run in which some operands are an application's GL objects. If `outputs` is empty it gives the
/// results in host memory.
///
/// An object stays on its device if the model is one plan without state, and only that device
/// reads or writes it. Any other goes through host memory, so every model runs.
std::vector<Tensor> run_with_gl(const Context& context, Engine& engine, Variables& variables,
                                std::span<const GlOperand> inputs,
                                std::span<const GlOperand> outputs);

}  // namespace ulna
