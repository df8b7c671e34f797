#include <sys/mman.h>

#include <functional>
#include <map>
#include <numeric>

#include "analysis/caveats.h"
#include "analysis/names.h"
#include "analysis/stack_groups.h"
#include "cli/bundle/contents.h"
#include "cli/print/table.h"
#include "cli/views/diagnosis.h"
#include "cli/views/job_summary.h"
#include "cli/views/stack_symbols.h"
#include "cli/views/stats.h"
#include "model/facts.h"
#include "model/text.h"

namespace uctrace::cli::bundle {
namespace {

using analysis::ProcessIndex;

constexpr char kReadme[] = R"(
Packed by uctrace-ctl )" UCTRACE_VERSION R"(.

  diagnosis.txt    why it failed or hangs; diagnosis.json has the same for scripts
  stacks.txt       where each rank was
  statistics.txt   totals by call, pair of ranks and transport
  environment.txt  the versions, hosts, devices, settings and libraries that the ranks saw
  atrace/          the dumps. In this folder, try: uctrace-ctl events . --last 20

It holds no message payloads, no other memory of the application, no source code and no binaries.
It does hold the names of hosts, paths, functions and communicators, user ids, addresses, message
sizes and tags, the settings of UCX, MPI and uctrace, and the job's ids. Look before you share it.
)";

// Launchers give each rank some variables of its own.
constexpr size_t kMostValuesOfASetting = 8;

// Which processes saw each value of each topic.
class Survey {
 public:
  void Add(std::string_view topic, std::string_view value, ProcessIndex process) {
    if (value.empty()) return;
    std::vector<ProcessIndex>& group = topics_[std::string(topic)][std::string(value)];
    if (group.empty() || group.back() != process) group.push_back(process);
  }

  void Print(const char* title, const model::Job& job, Output& out, size_t most = SIZE_MAX) const {
    Table table({{""}, {""}, {""}}, 2);
    for (const auto& [topic, values] : topics_) {
      size_t shown = 0;
      for (const auto& [value, group] : values) {
        if (shown++ == most) {
          table.Add({topic, "others", model::CountText(values.size() - most, "more value")});
          break;
        }
        table.Add({topic, analysis::GroupName(job, group), value});
      }
    }
    out.Print("\n{}\n{}", title, table.empty() ? "  none\n" : "");
    table.Print(out);
  }

 private:
  std::map<std::string, std::map<std::string, std::vector<ProcessIndex>>> topics_;
};

void PrintEnvironment(const model::Job& job, Output& out) {
  Survey versions;
  Survey places;
  Survey devices;
  Survey settings;
  Survey libraries;
  for (ProcessIndex index = 0; index < job.processes.size(); ++index) {
    const model::Process& process = job.processes[index];
    for (const char* key :
         {fact::kAgentVersion, fact::kMpiVersion, fact::kMpiAbi, fact::kUcxVersion}) {
      versions.Add(key, process.Fact(key), index);
    }
    for (const char* key :
         {fact::kHost, fact::kProgram, fact::kCwd, fact::kCpus, fact::kLauncher}) {
      places.Add(key, process.Fact(key), index);
    }
    devices.Add("memory domains", process.Fact(fact::kUcxDomains), index);
    for (const model::Interface& interface : process.interfaces) {
      devices.Add(interface.transport, interface.device, index);
    }
    for (const auto& [key, value] : process.facts) {
      if (key.starts_with(fact::kLayerPrefix)) versions.Add(key, value, index);
      if (!key.starts_with(fact::kEnvironmentPrefix)) continue;
      settings.Add(key.substr(sizeof fact::kEnvironmentPrefix - 1), value.empty() ? "''" : value,
                   index);
    }
    for (const model::Module& module : process.modules) {
      libraries.Add(module.path, module.build_id.empty() ? "none" : module.build_id, index);
    }
  }
  versions.Print("Versions and layers", job, out);
  places.Print("Places", job, out);
  devices.Print("Transports and devices", job, out);
  settings.Print("Settings", job, out, kMostValuesOfASetting);
  libraries.Print("Binaries, with their build ids", job, out);
}

void PrintList(const char* title, const std::vector<std::string>& lines, Output& out) {
  if (!lines.empty()) out.Print("\n{}:\n", title);
  for (const std::string& line : lines) out.Print("  {}\n", model::Printable(line));
}

std::vector<std::string> GapsOf(const model::Job& job) {
  std::vector<std::string> gaps;
  gaps.reserve(job.problems.size());
  for (const model::Problem& problem : job.problems) {
    gaps.push_back(problem.path + ": " + problem.message);
  }
  for (const model::RankRange& range : analysis::MissingRanks(job)) {
    const int64_t last = int64_t{range.first} + range.count - 1;
    gaps.push_back(range.count == 1
                       ? fmt::format("rank {}: no readable dump", last)
                       : fmt::format("ranks {}-{}: no readable dump", range.first, last));
  }
  for (const analysis::Caveat& caveat : analysis::FindCaveats(job)) {
    gaps.push_back(analysis::GroupName(job, caveat.processes) + ": " + caveat.message);
  }
  return gaps;
}

// A tar header needs the size, so the text is made first.
void AddText(const char* name, Archive& archive, const std::function<void(Output&)>& print) {
  if (archive.failed()) return;
  const os::ScopedFd text(memfd_create(name, MFD_CLOEXEC));
  Output out(text.get());
  print(out);
  out.Flush();
  if (out.error() != 0) {
    return archive.Fail(os::SystemError(fmt::format("cannot make {}", name), out.error()));
  }
  archive.AddFile(name, text.get());
}

}  // namespace

void AddTexts(jobs::LoadedJob& selected, const Packed& packed,
              const std::vector<std::filesystem::path>& symbol_paths, Archive& archive) {
  model::Job& job = selected.job;
  selected.jobs_passed_over = 0;  // They are not in the bundle.
  const auto add_with_heading = [&](const char* name, const std::function<void(Output&)>& print) {
    AddText(name, archive, [&](Output& out) {
      PrintHeading(selected, out);
      print(out);
    });
  };
  std::vector<ProcessIndex> all(job.processes.size());
  std::iota(all.begin(), all.end(), 0);

  add_with_heading("README.txt", [&](Output& out) {
    out.Write(kReadme);
    if (packed.has_output)
      out.Write("The dumps and the diagnosis include the last lines that the job printed.\n");
    PrintList("The record lacks", GapsOf(job), out);
    PrintList("Left out", packed.left_out, out);
  });
  const analysis::Diagnosis diagnosis = analysis::Diagnose(job);
  add_with_heading("diagnosis.txt", [&](Output& out) {
    out.Write("\n");
    PrintDiagnosis(job, diagnosis, out);
  });
  AddText("diagnosis.json", archive, [&](Output& out) { WriteDiagnosis(job, diagnosis, out); });
  add_with_heading("statistics.txt", [&](Output& out) {
    const analysis::Links links(job);
    PrintStatistics(job, analysis::CountTotals(job, links, all), {job, links, all}, false, out);
  });
  add_with_heading("environment.txt", [&](Output& out) { PrintEnvironment(job, out); });
  add_with_heading("stacks.txt", [&](Output& out) {
    const StackGroups groups = analysis::GroupByStack(job, all);
    const std::vector<std::string> notes = ResolveShown(job, groups, symbol_paths);
    PrintStacks(job, groups, out);
    PrintList("Not resolved", notes, out);
  });
}

}  // namespace uctrace::cli::bundle
