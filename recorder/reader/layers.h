// The layers that a segment names beyond those that this reader was built with.
#pragma once

#include <map>
#include <string>

#include "recorder/reader.h"

namespace uctrace::recorder {

// Each name is printable, and neither empty nor that of another layer.
using OtherLayers = std::map<Layer, std::string>;
OtherLayers OtherLayersIn(const Snapshot& snapshot);

}  // namespace uctrace::recorder
