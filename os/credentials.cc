#include "os/credentials.h"

#include <grp.h>
#include <pwd.h>

#include <algorithm>
#include <climits>

namespace uctrace::os {
namespace {

constexpr uint32_t kNoGroup = 65534;
constexpr uint32_t kUnchanged = UINT32_MAX;  // What setresuid and setresgid take it for.
constexpr size_t kLargestEntry = 64 << 10;

std::vector<gid_t> GroupsOf(const passwd& entry) {
  std::vector<gid_t> groups(NGROUPS_MAX);
  int count = NGROUPS_MAX;
  getgrouplist(entry.pw_name, entry.pw_gid, groups.data(), &count);
  return {groups.begin(), groups.begin() + std::clamp(count, 0, NGROUPS_MAX)};
}

}  // namespace

Status BecomeUser(const Credentials& user) {
  if (geteuid() == user.uid) return Ok{};
  const std::string failure = "cannot become user " + std::to_string(user.uid);
  if (user.uid == kUnchanged || user.gid == kUnchanged) return SystemError(failure, EINVAL);
  if (setgroups(user.groups.size(), user.groups.data()) != 0 ||
      setresgid(user.gid, user.gid, user.gid) != 0 ||
      setresuid(user.uid, user.uid, user.uid) != 0) {
    return SystemError(failure);
  }
  return Ok{};
}

Credentials LookUpUser(uint32_t uid, uint32_t gid) {
  const bool allowed = gid != 0 || uid == 0;
  std::vector<char> texts(kLargestEntry);
  passwd entry{};
  passwd* found = nullptr;
  getpwuid_r(uid, &entry, texts.data(), texts.size(), &found);
  if (found == nullptr) return {uid, allowed ? gid : kNoGroup, {}};
  Credentials user{uid, entry.pw_gid, GroupsOf(entry)};
  if (allowed && std::ranges::count(user.groups, gid) > 0) user.gid = gid;
  return user;
}

UserEntry EntryOfUser(uint32_t uid) {
  std::vector<char> texts(64 << 10);
  passwd entry{};
  passwd* found = nullptr;
  getpwuid_r(uid, &entry, texts.data(), texts.size(), &found);
  if (found == nullptr) return {std::to_string(uid), "/nonexistent"};
  return {entry.pw_name, entry.pw_dir};
}

}  // namespace uctrace::os
