#include "os/helper.h"

#include <poll.h>
#include <sys/prctl.h>
#include <sys/socket.h>
#include <sys/wait.h>

#include <csignal>
#include <cstdlib>
#include <mutex>

#include "model/text.h"
#include "os/credentials.h"
#include "os/spawn.h"

namespace uctrace::os {
namespace {

// The command line is: NAME --helper ROLE [UID GID (look-up | GROUP...)]
constexpr std::string_view kHelperFlag = "--helper";
constexpr char kLookUp[] = "look-up";
constexpr int kCannotBecomeUser = 125;  // An exit status.
// From the end of a helper's channel to the end of its process.
constexpr std::chrono::seconds kLongestExit{1};

std::optional<User> helpers_user;
bool has_changed_user = false;

std::vector<std::string> WordsOf(const User& user) {
  std::vector words = {std::to_string(user.credentials.uid), std::to_string(user.credentials.gid)};
  if (user.look_up) words.emplace_back(kLookUp);
  for (const gid_t group : user.credentials.groups) words.push_back(std::to_string(group));
  return words;
}

User UserOf(std::span<char*> words) {
  const auto number = [](const char* word) {
    return static_cast<uint32_t>(std::strtoul(word, nullptr, 10));
  };
  User user{{number(words[0]), number(words[1])}};
  user.look_up = words.size() > 2 && std::string_view(words[2]) == kLookUp;
  for (const char* word : words.subspan(user.look_up ? 3 : 2)) {
    user.credentials.groups.push_back(number(word));
  }
  return user;
}

}  // namespace

Result<Helper> Helper::Start(const HelperOptions& options) {
  ScopedFd ours;
  ScopedFd theirs;
  if (!TrySocketPair(SOCK_STREAM, ours, theirs)) return SystemError("cannot start " + options.role);
  Program program{.executable = options.program,
                  .arguments = {options.speaks_for_parent ? program_invocation_name : "uctraced",
                                std::string(kHelperFlag), options.role},
                  .passed = theirs.get()};
  if (options.user)
    std::ranges::move(WordsOf(*options.user), std::back_inserter(program.arguments));
  if (options.speaks_for_parent) {
    program.errors = STDERR_FILENO;
    for (char** entry = environ; *entry != nullptr; ++entry) program.variables.emplace_back(*entry);
  }
  const Result<pid_t> pid = Spawn(program);
  if (!pid) return pid.error();
  Helper helper;
  helper.channel_ = Channel(std::move(ours));
  helper.pid_ = *pid;
  helper.uid_ = options.user ? options.user->credentials.uid : geteuid();
  return helper;
}

Helper& Helper::operator=(Helper&& other) noexcept {
  Stop();
  channel_ = std::move(other.channel_);
  pid_ = std::exchange(other.pid_, 0);
  uid_ = other.uid_;
  return *this;
}

Result<std::string> Helper::Ask(std::string_view request, size_t longest_answer,
                                const Deadline& deadline) {
  const Status sent = channel_.Send(request, deadline);
  Result<std::string> answer = sent ? channel_.Receive(longest_answer, deadline) : sent.error();
  return answer ? std::move(answer) : StopAfter(answer.error());
}

void Helper::Stop() {
  channel_ = {};
  if (pid_ != 0) Reap(std::exchange(pid_, 0), Clock::now());
}

Error Helper::StopAfter(const Error& error) {
  if (error.code != ErrorCode::kGone || pid_ == 0) {
    Stop();
    return error;
  }
  channel_ = {};
  const int status = Reap(std::exchange(pid_, 0), Clock::now() + kLongestExit);
  if (WIFSIGNALED(status))
    return {"was killed by " + model::SignalName(WTERMSIG(status)), error.code};
  if (WEXITSTATUS(status) == kCannotBecomeUser) {
    return {"cannot become user " + std::to_string(uid_), error.code};
  }
  return {"exited with code " + std::to_string(WEXITSTATUS(status)), error.code};
}

void Helper::Kill() {
  channel_ = {};
  if (pid_ != 0) kill(pid_, SIGKILL);
}

bool Helper::TryReap() {
  if (!channel_ && pid_ != 0 && waitpid(pid_, nullptr, WNOHANG) != 0) pid_ = 0;
  return pid_ == 0;
}

void RunIfHelper(int argc, char** argv, std::initializer_list<HelperRole> roles) {
  if (argc < 3 || argv[1] != kHelperFlag) return;
  for (const HelperRole& role : roles) {
    if (std::string_view(role.name) != argv[2]) continue;
    prctl(PR_SET_NAME, role.name);
    std::signal(SIGXFSZ, SIG_IGN);  // Under `ulimit -f`, a write then fails and says why.
    if (argc >= 5) helpers_user = UserOf(std::span(argv, argc).subspan(3));
    if (!role.starts_as_parent && !BecomeHelpersUser()) _exit(kCannotBecomeUser);
    _exit(role.run());  // Nothing is destroyed: a thread may be stuck, and the parent waits.
  }
}

Status BecomeHelpersUser() {
  if (!helpers_user || helpers_user->credentials.uid == geteuid()) return Ok{};
  const Credentials& known = helpers_user->credentials;
  has_changed_user = true;
  return BecomeUser(helpers_user->look_up ? LookUpUser(known.uid, known.gid) : known);
}

bool HasChangedUser() { return has_changed_user; }

Channel& ParentChannel() {
  static Channel& channel = *new Channel(ScopedFd(kPassedFd));
  return channel;
}

bool TellParent(std::string_view message) {
  static std::mutex mutex;
  const std::lock_guard lock(mutex);
  return static_cast<bool>(ParentChannel().Send(message));
}

bool ParentIsGone() { return static_cast<bool>(Await(kPassedFd, POLLRDHUP, Deadline::Now())); }

}  // namespace uctrace::os
