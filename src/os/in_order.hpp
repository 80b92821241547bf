#pragma once

// Apart from processor.hpp, because kernels mustn't meet the inline functions of its headers.

namespace ulna {

/// Whether the calling thread is on one of `Processor::in_order_cores` at this moment.
bool runs_in_order();

}  // namespace ulna
