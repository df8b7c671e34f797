// Acting as another user.
#pragma once

#include <cstdint>

#include "model/result.h"
#include "os/unix_socket.h"

namespace uctrace::os {

// For good: there is no way back. Does nothing if we are that user already.
Status BecomeUser(const Credentials& user);

// The user's groups come from the user database, which may take long to answer. `gid` is a claim,
// such as a file's group. It becomes the primary group if it is one of the user's, or if the user
// has no entry; but 0 does so only for root.
Credentials LookUpUser(uint32_t uid, uint32_t gid);

// From the user database too. The name of a user without an entry is the number.
struct UserEntry {
  std::string name;
  std::string home;
};
UserEntry EntryOfUser(uint32_t uid);

}  // namespace uctrace::os
