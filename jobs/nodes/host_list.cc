#include "jobs/nodes/host_list.h"

#include <arpa/inet.h>
#include <fcntl.h>
#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <filesystem>
#include <map>
#include <optional>
#include <set>

#include "config/values.h"
#include "os/fd.h"

namespace uctrace::jobs {
namespace {

using Words = std::vector<std::string>;
constexpr size_t kNone = std::string_view::npos;

constexpr size_t kMostHosts = 1 << 16;
constexpr size_t kLongestName = 253;
constexpr size_t kLargestFile = 64 << 20;  // PBS writes a line for each core.
// MPICH writes "node1:4" for four ranks. No daemon listens at so low a port.
constexpr uint16_t kLowestPortInFile = 1024;
constexpr char kDigits[] = "0123456789";
constexpr char kBlanks[] = " \t\r\n";

Error Bad(std::string_view word, std::string_view why) {
  constexpr size_t kLongestShown = 80;
  return {fmt::format("'{}{}' {}", word.substr(0, kLongestShown),
                      word.size() > kLongestShown ? "..." : "", why)};
}

Error TooMany() { return {fmt::format("it names more than {} hosts", kMostHosts)}; }

std::optional<uint64_t> NumberIn(std::string_view text) {
  uint32_t number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  return number;
}

// At commas and blanks, except inside brackets.
Words SplitIntoWords(std::string_view text) {
  Words words(1);
  bool inside = false;
  for (const char c : text) {
    if (c == '[' || c == ']') inside = c == '[';
    if (!inside && (c == ',' || std::string_view(kBlanks).find(c) != kNone)) {
      if (!words.back().empty()) words.emplace_back();
    } else {
      words.back() += c;
    }
  }
  if (words.back().empty()) words.pop_back();
  return words;
}

// "08-10,20" is 08, 09, 10 and 20.
Result<Words> ExpandRanges(std::string_view ranges) {
  Words numbers;
  for (const std::string& range : SplitIntoWords(ranges)) {
    const size_t dash = range.find('-');
    const std::string from = range.substr(0, dash);
    const std::optional<uint64_t> first = NumberIn(from);
    const std::optional<uint64_t> last = dash == kNone ? first : NumberIn(range.substr(dash + 1));
    if (!first || !last) return Bad(range, "is not a number or a range such as 001-128");
    if (*last < *first) return Bad(range, "runs backwards");
    if (numbers.size() + (*last - *first) >= kMostHosts) return TooMany();
    for (uint64_t number = *first; number <= *last; ++number) {
      numbers.push_back(fmt::format("{:0{}}", number, from.size()));
    }
  }
  if (numbers.empty()) return Error{"a pair of brackets is empty"};
  return numbers;
}

Result<Words> ExpandBrackets(std::string_view word) {
  Words names(1);
  for (std::string_view rest = word; !rest.empty();) {
    const size_t open = rest.find('[');
    const size_t close = rest.find(']');
    if ((open == kNone) != (close == kNone) || close < open) {
      return Bad(word, "has a bracket without its partner");
    }
    const Result<Words> numbers =
        open == kNone ? Words(1) : ExpandRanges(rest.substr(open + 1, close - open - 1));
    if (!numbers) return numbers.error();
    if (names.size() * numbers->size() > kMostHosts) return TooMany();
    if (names[0].size() + std::min(open, rest.size()) + numbers->front().size() >
        2 * kLongestName) {
      return Bad(word, "is too long for a host's name");
    }
    Words longer;
    for (const std::string& name : names) {
      for (const std::string& number : *numbers) {
        longer.push_back(name + std::string(rest.substr(0, open)) + number);
      }
    }
    names = std::move(longer);
    rest.remove_prefix(open == kNone ? rest.size() : close + 1);
  }
  return names;
}

bool IsName(std::string_view name) {
  const auto is_plain = [](unsigned char c) {
    return std::isalnum(c) != 0 || c == '.' || c == '-' || c == '_';
  };
  // The resolver would take a bare number for an address.
  return name.find_first_not_of(kDigits) != kNone && name.size() <= kLongestName &&
         std::isalnum(static_cast<unsigned char>(name[0])) != 0 &&
         std::ranges::all_of(name, is_plain);
}

bool IsIpv6Address(const std::string& text) {
  const size_t zone = text.find('%');
  in6_addr address{};
  return text.find('\0') == kNone &&
         inet_pton(AF_INET6, text.substr(0, zone).c_str(), &address) == 1 &&
         (zone == kNone || IsName("if" + text.substr(zone + 1)));
}

class HostSet {
 public:
  explicit HostSet(uint16_t lowest_port) : lowest_port_(lowest_port) {}

  Status Add(const std::string& word) {
    if (IsIpv6Address(word)) return Add(word, "");
    if (const size_t close = word.find(']'); word.starts_with('[') && close != kNone) {
      const std::string address = word.substr(1, close - 1);
      if (IsIpv6Address(address)) return Add(address, word.substr(close + 1));
    }
    const Result<Words> names = ExpandBrackets(word);
    if (!names) return names.error();
    for (const std::string& name : *names) {
      const size_t colon = std::min(name.find(':'), name.size());
      if (!IsName(name.substr(0, colon))) return Bad(name, "is not a host's name or address");
      if (Status added = Add(name.substr(0, colon), name.substr(colon)); !added) return added;
    }
    return Ok{};
  }

  std::vector<Host>& hosts() { return hosts_; }

 private:
  Status Add(const std::string& name, const std::string& colon_and_port) {
    Host host{name};
    if (!colon_and_port.empty()) {
      const Result<uint16_t> port = config::ReadPort(colon_and_port.substr(1));
      if (colon_and_port[0] != ':' || !port) {
        return Bad(name + colon_and_port, "does not end in a port from 1 to 65535");
      }
      if (*port >= lowest_port_) host.port = *port;
    }
    if (seen_.insert(host).second) hosts_.push_back(host);
    if (hosts_.size() > kMostHosts) return TooMany();
    return Ok{};
  }

  uint16_t lowest_port_;
  std::set<Host> seen_;
  std::vector<Host> hosts_;
};

// Leaves out comments, counts of slots, "key=value" and user names.
Words HostsOnLine(std::string_view line) {
  Words words;
  for (std::string& word : SplitIntoWords(line.substr(0, line.find('#')))) {
    if (!words.empty() && (word.starts_with('=') || words.back().ends_with('='))) {
      words.back() += word;
    } else {
      words.push_back(std::move(word));
    }
  }
  if (words.size() > 1 && words[0] == "rank" && words[1].find('=') != kNone) {
    return {words[1].substr(words[1].find('=') + 1)};  // "rank 0=node1 slot=0"
  }
  Words hosts;
  for (size_t i = 0; i < words.size(); ++i) {
    const size_t at = words[i].find('@');
    // Grid Engine: "node1 4 all.q@node1 UNDEFINED".
    if (i == 2 && at != kNone && NumberIn(words[1])) break;
    if (i > 0 && (NumberIn(words[i]) || words[i].find('=') != kNone)) continue;
    hosts.push_back(at == kNone ? words[i] : words[i].substr(at + 1));
  }
  return hosts;
}

Result<std::string> ReadHostFile(const std::string& name) {
  // It may be a pipe.
  const os::ScopedFd fd(open(name.c_str(), O_RDONLY | O_CLOEXEC));
  std::string text;
  while (fd) {
    char buffer[1 << 16];
    const ssize_t length = read(fd.get(), buffer, sizeof buffer);
    if (length == 0) return text;
    if (length < 0 && errno != EINTR) break;
    if (length > 0) text.append(buffer, length);
    if (text.size() > kLargestFile) return Error{name + " is too large for a host file"};
  }
  return os::SystemError("cannot read " + name);
}

// Numbers without a zero in front are shorter if they are smaller.
struct ByLength {
  bool operator()(const std::string& a, const std::string& b) const {
    return a.size() != b.size() ? a.size() < b.size() : a < b;
  }
};

std::string FoldNumbers(const std::set<std::string, ByLength>& numbers) {
  if (numbers.size() == 1) return *numbers.begin();
  std::string text;
  for (auto first = numbers.begin(); first != numbers.end();) {
    auto last = first;
    while (std::next(last) != numbers.end() &&
           *std::next(last) == fmt::format("{:0{}}", *NumberIn(*last) + 1, first->size())) {
      ++last;
    }
    text += (text.empty() ? "[" : ",") + *first + (last == first ? "" : "-" + *last);
    first = std::next(last);
  }
  return text + "]";
}

}  // namespace

std::string Host::Text() const {
  const std::string shown = name.find(':') == kNone ? name : "[" + name + "]";
  return port == 0 ? shown : fmt::format("{}:{}", shown, port);
}

Result<std::vector<Host>> ParseHostList(std::string_view text) {
  HostSet set(1);
  for (const std::string& word : SplitIntoWords(text)) {
    if (const Status added = set.Add(word); !added) return added.error();
  }
  if (set.hosts().empty()) return Error{"it names no host"};
  return std::move(set.hosts());
}

Result<std::vector<Host>> ParseHostFile(std::string_view text, const std::string& name) {
  constexpr std::string_view kByteOrderMark = "\xef\xbb\xbf";
  if (text.starts_with(kByteOrderMark)) text.remove_prefix(kByteOrderMark.size());
  if (text.find('\0') != kNone) return Error{name + " is not plain text; save it as UTF-8"};
  HostSet set(kLowestPortInFile);
  for (size_t line = 1; !text.empty(); ++line) {
    const size_t end = std::min(text.find_first_of("\r\n"), text.size());
    for (const std::string& word : HostsOnLine(text.substr(0, end))) {
      if (const Status added = set.Add(word); !added) {
        return Error{fmt::format("{}:{}: {}", name, line, added.error().message)};
      }
    }
    text.remove_prefix(std::min(text.size(), end + (text.substr(end, 2) == "\r\n" ? 2 : 1)));
  }
  if (set.hosts().empty()) return Error{name + " names no host"};
  return std::move(set.hosts());
}

Result<std::vector<Host>> ReadHosts(const std::string& argument) {
  std::error_code absent;
  if (argument.find('/') == kNone && !std::filesystem::is_regular_file(argument, absent)) {
    return ParseHostList(argument);
  }
  const Result<std::string> text = ReadHostFile(argument);
  return text ? ParseHostFile(*text, argument) : text.error();
}

std::string FoldHosts(const std::vector<Host>& hosts) {
  // By what stands before and after the last number in the name.
  std::map<std::pair<std::string, std::string>, std::set<std::string, ByLength>> groups;
  for (const Host& host : hosts) {
    const std::string text = host.Text();
    const size_t last = host.name.find_last_of(kDigits);
    const size_t first = host.name.find_last_not_of(kDigits, last) + 1;
    const std::string number = last == kNone ? "" : host.name.substr(first, last + 1 - first);
    if (text.starts_with('[') || !NumberIn(number)) {
      groups.try_emplace({text, ""});
    } else {
      groups[{text.substr(0, first), text.substr(last + 1)}].insert(number);
    }
  }
  std::string text;
  for (const auto& [ends, numbers] : groups) {
    text += (text.empty() ? "" : ",") + ends.first;
    if (!numbers.empty()) text += FoldNumbers(numbers) + ends.second;
  }
  return text;
}

}  // namespace uctrace::jobs
