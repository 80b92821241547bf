#pragma once

// Arm NN's interface for applications, over Ulna. docs/from-arm-nn.md says what it covers.

// Programs count on Arm NN's headers to bring these.
#include <algorithm>
#include <array>
#include <cassert>
#include <chrono>
#include <cmath>
#include <cstring>
#include <functional>
#include <iomanip>
#include <iostream>
#include <map>
#include <memory>
#include <numeric>
#include <set>
#include <sstream>
#include <string>
#include <unordered_map>
#include <vector>

#include <armnn/BackendRegistry.hpp>
#include <armnn/IRuntime.hpp>
#include <armnn/Utils.hpp>
#include <armnn/Version.hpp>
#include <armnn/utility/Helpers.hpp>
