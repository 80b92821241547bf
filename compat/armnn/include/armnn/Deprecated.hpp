#pragma once

// Nothing here is deprecated, so there are no warnings to turn off.
#define ARMNN_NO_DEPRECATE_WARN_BEGIN
#define ARMNN_NO_DEPRECATE_WARN_END
#define ARMNN_DEPRECATED_MSG(message) [[deprecated(message)]]
