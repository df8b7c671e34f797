#include "recorder/secrets.h"

#include <algorithm>
#include <initializer_list>

namespace uctrace::recorder {
namespace {

using Words = std::initializer_list<std::string_view>;

char Lower(char c) { return c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c; }

bool IsAmong(std::string_view word, Words words) {
  return std::ranges::any_of(
      words, [&](std::string_view one) { return std::ranges::equal(one, word, {}, Lower, Lower); });
}

// Whole words only: InfiniBand's PKEY and UCX's RKEY are settings like any other.
bool HasWordOf(std::string_view name, Words words) {
  for (size_t begin = 0; begin < name.size();) {
    const size_t end = std::min(name.find('_', begin), name.size());
    if (IsAmong({name.data() + begin, end - begin}, words)) return true;
    begin = end + 1;
  }
  return false;
}

// "NAME=..." at the start, or after a separator. Settings such as "rc:bw=5" are in lower case.
bool AssignsVariable(std::string_view value) {
  constexpr std::string_view kOfName = "ABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_";
  constexpr std::string_view kOfWord = "abcdefghijklmnopqrstuvwxyz_";
  for (size_t at = value.find('='); at != value.npos; at = value.find('=', at + 1)) {
    if (at > 0 && kOfName.find(value[at - 1]) != kOfName.npos) return true;
    const size_t begin = at == 0 ? 0 : value.find_last_not_of(kOfWord, at - 1) + 1;
    if (HasWordOf({value.data() + begin, at - begin}, {"token", "secret", "password", "key"})) {
      return true;
    }
  }
  return false;
}

}  // namespace

bool MayBeSecret(std::string_view name, std::string_view value) {
  const size_t scheme = value.find("://");
  return HasWordOf(name, {"ENV", "ENVARS", "ENVS", "TOKEN", "SECRET", "PASSWORD", "PASSWD",
                          "PASSPHRASE", "KEY", "APIKEY", "JOBKEY", "CREDENTIAL", "CREDENTIALS",
                          "AUTH", "COOKIE", "PRECONDITION"}) ||
         AssignsVariable(value) || (scheme != value.npos && value.find('@', scheme) != value.npos);
}

}  // namespace uctrace::recorder
