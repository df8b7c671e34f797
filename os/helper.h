// Helpers: uctrace's own programs, executed afresh to do as one user what may hang or crash.
// The parent and the helper exchange messages on a Channel. Safe in a process with threads.
#pragma once

#include <sys/types.h>

#include <initializer_list>
#include <optional>
#include <string>

#include "os/channel.h"
#include "os/unix_socket.h"

namespace uctrace::os {

struct User {
  Credentials credentials;
  bool look_up = false;  // Only a file's uid and gid are known: see LookUpUser.

  bool operator==(const User&) const = default;
};

// ---- The parent's side ----

struct HelperOptions {
  std::string role;          // Also the name of its process.
  std::optional<User> user;  // Without one, it stays the parent's.
  std::string program = "/proc/self/exe";
  bool speaks_for_parent = false;  // It gets the parent's stderr, name and whole environment.
};

class Helper {
 public:
  static Result<Helper> Start(const HelperOptions& options);

  Helper() = default;
  Helper(Helper&& other) noexcept { *this = std::move(other); }
  Helper& operator=(Helper&& other) noexcept;
  ~Helper() { Stop(); }

  explicit operator bool() const { return static_cast<bool>(channel_); }
  Channel& channel() { return channel_; }
  const Channel& channel() const { return channel_; }

  // Sends one message and receives one. If that fails, the helper is stopped.
  Result<std::string> Ask(std::string_view request, size_t longest_answer,
                          const Deadline& deadline);

  void Stop();

  // Stops it after an error of its channel. Returns that error, or for kGone how the helper ended:
  // "was killed by SIGKILL".
  Error StopAfter(const Error& error);

  // For a helper that may be unkillable, and must have no successor until it has died.
  void Kill();
  bool TryReap();  // True once there is no process.

 private:
  Channel channel_;
  pid_t pid_ = 0;
  uint32_t uid_ = 0;
};

// ---- The helper's side ----

struct HelperRole {
  const char* name;
  int (*run)();                   // Returns the exit status.
  bool starts_as_parent = false;  // It calls BecomeHelpersUser itself.
};

// For main(). If this process was started as a helper, runs its role and ends.
void RunIfHelper(int argc, char** argv, std::initializer_list<HelperRole> roles);

Status BecomeHelpersUser();
bool HasChangedUser();

Channel& ParentChannel();
bool TellParent(std::string_view message);  // From any thread. False once the parent has gone.
bool ParentIsGone();

}  // namespace uctrace::os
