#include "jobs/slurm/job_nodes.h"

#include <algorithm>
#include <set>

#include "jobs/slurm/notes.h"
#include "jobs/slurm/tool.h"

namespace uctrace::jobs {
namespace {

// Above Slurm's own MessageTimeout of 10 s, so that its words for the trouble come first.
constexpr std::chrono::seconds kTimeout{15};
constexpr char kDigits[] = "0123456789";

// Takes a number off the front of `text`.
bool SkipNumber(std::string_view& text) {
  const size_t digits = std::min(text.find_first_not_of(kDigits), text.size());
  text.remove_prefix(digits);
  return digits > 0 && digits <= 10;
}

// "4711" or "4711_3", without the step or a suffix of ours. Slurm forgets a step as soon
// as it ends, and the job's other nodes only answer that they have nothing.
std::optional<std::string> AllocationOf(const std::string& id) {
  std::string_view rest = id;
  if (id.starts_with('0') || !SkipNumber(rest)) return std::nullopt;
  if (rest.starts_with('_')) {
    rest.remove_prefix(1);
    if (!SkipNumber(rest)) return std::nullopt;
  }
  if (!rest.empty() && rest.front() != '.' && rest.front() != '-') return std::nullopt;
  return id.substr(0, id.size() - rest.size());
}

// Lines that are no host list, such as sacct's "None assigned", are left out.
std::string Joined(const std::string& lines) {
  const auto fits = [](unsigned char letter) {
    return std::isalnum(letter) != 0 ||
           std::string_view("[],-_.").find(letter) != std::string::npos;
  };
  std::set<std::string> seen;
  std::string list;
  for (const std::string& line : LinesOf(lines)) {
    if (!std::ranges::all_of(line, fits) || !seen.insert(line).second) continue;
    list += (list.empty() ? "" : ",") + line;
  }
  return list;
}

}  // namespace

std::optional<Result<std::string>> SlurmNodesOf(const std::string& job) {
  const std::optional<std::string> id = AllocationOf(job);
  if (!id || !IsOnPath("squeue")) return std::nullopt;
  std::string reasons;
  const auto ask = [&](const std::vector<std::string>& words) {
    const Result<ToolOutput> answer = RunTool(words, kTimeout);
    reasons += (answer ? words.front() + " names none" : answer.error().message) + "; ";
    return answer ? answer->out : "";
  };
  const std::string jobs = "--jobs=" + *id;
  std::string lines;
  bool is_array = false;
  for (const std::string& line :
       LinesOf(ask({"squeue", "--noheader", "--all", "--states=all", "--format=%i %N", jobs}))) {
    is_array |= line.starts_with(*id + "_");
    lines += line.substr(line.find(' ') + 1) + "\n";
  }
  // An array's tasks are forgotten one by one, so squeue may know only some.
  if (is_array || Joined(lines).empty()) {
    lines +=
        ask({"sacct", "--noheader", "--allocations", "--parsable2", "--format=NodeList", jobs});
    lines += NotedNodesOf(*id);
  }
  if (std::string nodes = Joined(lines); !nodes.empty()) return nodes;
  return Error{"the nodes of Slurm job " + *id + " are not known: " + reasons +
               "no epilog has noted them. Name them with --nodes, or ask all with --nodes "
               "\"$(sinfo -ho %N)\""};
}

}  // namespace uctrace::jobs
