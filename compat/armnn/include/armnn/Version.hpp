#pragma once

// The release whose interface this follows, 24.05. `GetVersion` names Ulna's own.
#define ARMNN_MAJOR_VERSION 33
#define ARMNN_MINOR_VERSION 1
#define ARMNN_PATCH_VERSION 0
#define ARMNN_VERSION "33.1.0"
