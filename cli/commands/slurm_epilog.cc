#include <charconv>
#include <cstdlib>
#include <thread>

#include "cli/commands.h"
#include "cli/slurm/task_epilog.h"
#include "cli/slurm/verdict.h"
#include "config/variables.h"
#include "jobs/local/live_jobs.h"
#include "jobs/slurm/job_nodes.h"
#include "os/credentials.h"
#include "os/process_handle.h"
#include "store/catalog/job_ids.h"

namespace uctrace::cli {
namespace {

// Slurm gives a user's task epilog 5 s.
constexpr std::chrono::seconds kLongestDeath{2};
constexpr std::chrono::milliseconds kPause{10};

std::string Variable(const char* name) { return std::string(config::OwnVariable(name)); }

Result<uint32_t> Number(const char* name) {
  const std::string text = Variable(name);
  const char* const end = text.data() + text.size();
  uint32_t number = 0;
  const auto [stop, error] = std::from_chars(text.data(), end, number);
  if (error == std::errc() && stop == end) return number;
  return Error{
      fmt::format("{} is '{}', not a number; this command is for Slurm's Epilog", name, text)};
}

Status BecomeOwner() {
  const Result<uint32_t> uid = Number("SLURM_JOB_UID");
  if (!uid) return uid.error();
  const Result<uint32_t> gid = Number("SLURM_JOB_GID");
  if (chdir("/") != 0) return os::SystemError("cannot enter /");
  const Status changed = os::BecomeUser(os::LookUpUser(*uid, gid ? *gid : 0));
  if (!changed) return changed.error();
  setenv("HOME", os::EntryOfUser(*uid).home.c_str(), 1);
  return Ok{};
}

// "gpu007" of "gpu[007-128,200],login1".
std::string FirstHostOf(std::string_view list) {
  std::string host;
  for (size_t at = 0; at < list.size() && list[at] != ',';) {
    if (list[at] != '[') {
      host += list[at++];
      continue;
    }
    host += list.substr(at + 1, list.find_first_of("-,]", at) - at - 1);
    at = std::min(list.find(']', at), list.size()) + 1;
  }
  return host;
}

// The job's processes on this node that have no last dump yet.
std::vector<jobs::LiveProcess> WhatIsLeft(const std::string& number) {
  const jobs::LiveJobs live = jobs::LiveJobs::Find();
  std::vector<jobs::LiveProcess> left;
  for (const store::JobEntry& job : live.catalog().jobs) {
    if (store::SlurmNumberOf(job) != number) continue;
    std::ranges::move(live.ProcessesOf(job), std::back_inserter(left));
  }
  std::erase_if(left,
                [](const jobs::LiveProcess& process) { return process.report.uid != geteuid(); });
  return left;
}

// Whether another task, which has not ended, started this process. One that is dying has no
// environment any more.
bool IsOfAnotherTask(const jobs::LiveProcess& process) {
  if (process.report.death) return false;
  const std::string environment =
      os::TryReadFile(fmt::format("/proc/{}/environ", process.report.pid)).value_or("");
  const auto shares = [&](const char* name) {
    return environment.find(fmt::format("{}={}{}", name, Variable(name), '\0')) !=
           std::string::npos;
  };
  return !environment.empty() && !(shares("SLURM_STEP_ID") && shares("SLURM_PROCID"));
}

// The task was `run` or a launcher's helper, so its ranks may take a moment longer to die.
bool DumpWhatATaskLeft(const std::string& number) {
  const auto find = [&] {
    std::vector<jobs::LiveProcess> left = WhatIsLeft(number);
    std::erase_if(left, IsOfAnotherTask);
    return left;
  };
  const os::Clock::time_point deadline = os::Clock::now() + kLongestDeath;
  std::vector<jobs::LiveProcess> left = find();
  bool waited = false;
  for (const jobs::LiveProcess& process : left) {
    if (process.report.death) continue;
    waited = true;
    const os::ProcessHandle handle(process.report.pid);
    while (!handle.Ended() && os::Clock::now() < deadline) std::this_thread::sleep_for(kPause);
  }
  return jobs::NoteTrouble(jobs::DumpProcesses(waited ? find() : left, /*singly=*/true, {})) == 0;
}

class SlurmEpilog : public Command {
 public:
  Help Describe() const override {
    return {
        .name = "slurm-epilog",
        .summary = "At a Slurm job's end, dump what is left and give its owner the verdict",
        .details =
            "It takes the job from the variables of Slurm's Epilog, and first becomes the\n"
            "job's owner. On the job's first node it appends the verdict of a failed job to\n"
            "the job's standard error. It can fail and wait, so name share/uctrace/slurm/epilog\n"
            "in slurm.conf, which does neither.\n"
            "Without root, set SLURM_TASK_EPILOG to the path of uctrace-ctl. It then saves the\n"
            "records of each task, also if Slurm has killed their private daemon.",
        .examples = {{"slurm-epilog", "As that script runs it"}}};
  }

  void Declare(Options& /*options*/) override {}

  int Run(Output& /*out*/) override {
    if (const Result<uint32_t> id = Number("SLURM_JOB_ID"); !id) return Fail(id.error());
    if (IsTaskEpilog()) {
      return DumpWhatATaskLeft(Variable("SLURM_JOB_ID")) ? kAnswered : kCouldNot;
    }
    if (const Status changed = BecomeOwner(); !changed) return Fail(changed.error());
    EndedJob job{Variable("SLURM_JOB_ID"), Variable("SLURM_NODELIST"), Variable("SLURMD_NODENAME")};
    // Each component of a heterogeneous job has an epilog, but its steps carry the first's number.
    const std::string leader = Variable("SLURM_HET_JOB_ID");
    const bool leads = leader.empty() || leader == job.number;
    const std::vector<jobs::LiveProcess> left = WhatIsLeft(leads ? job.number : leader);
    const bool dumped = jobs::NoteTrouble(jobs::DumpProcesses(left, /*singly=*/false, {})) == 0;
    if (!leads || FirstHostOf(job.nodes) != job.node) return dumped ? kAnswered : kCouldNot;
    if (const auto all = leader.empty() ? std::nullopt : jobs::SlurmNodesOf(leader); all && *all) {
      job.nodes = **all;
    }
    const Status given = GiveVerdict(job);
    if (!given) return Fail({"job " + job.number + ": " + given.error().message});
    return dumped ? kAnswered : kCouldNot;
  }
};

}  // namespace

std::unique_ptr<Command> MakeSlurmEpilog() { return std::make_unique<SlurmEpilog>(); }

}  // namespace uctrace::cli
