// Messages of any length on a stream socket, between the daemon and its readers.
#pragma once

#include <functional>
#include <string>
#include <string_view>

#include "os/fd.h"

namespace uctrace::daemon {

// Asked a few times a second while nothing moves.
using GiveUp = std::function<bool()>;

// `attached` may be -1.
bool SendFrame(int socket, std::string_view bytes, int attached, const GiveUp& give_up);

// False at the end of the input, and for a frame that is longer than `most`. An attached descriptor
// is dropped unless there is a place for it.
bool ReceiveFrame(int socket, std::string& bytes, size_t most, os::ScopedFd* attached,
                  const GiveUp& give_up);

}  // namespace uctrace::daemon
