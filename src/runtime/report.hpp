#pragma once

#include <ulna/report.hpp>

#include "runtime/working_memory.hpp"

namespace ulna {

PlanReport make_report(const Schedule& schedule, const WorkingMemory& memory);

/// A step's event, but for its number and times.
ProfileEvent describe_event(int step, const Schedule& schedule, const Graph& graph);

}  // namespace ulna
