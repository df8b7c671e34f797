// A dump's hardware as bytes: the message Hardware of proto/stored.proto.
#pragma once

#include <string>

#include "model/devices.h"

namespace uctrace::stored {
class Hardware;
}

namespace uctrace::store {

void Encode(const model::Hardware& hardware, stored::Hardware& out);
model::Hardware Decode(const stored::Hardware& untrusted);  // Its texts are printable.

}  // namespace uctrace::store
