#include <fcntl.h>
#include <sys/file.h>

#include "cli/commands.h"
#include "cli/options/job_selection.h"
#include "cli/views/caveat_report.h"
#include "cli/views/next_command.h"
#include "config/values.h"
#include "jobs/local/this_node.h"
#include "jobs/nodes/incoming_dump.h"
#include "jobs/nodes/transfer.h"
#include "model/text.h"
#include "os/fd.h"
#include "store/format/layout.h"
#include "store/write/host_notes.h"

namespace uctrace::cli {
namespace {

namespace fs = std::filesystem;

struct Fetched {
  std::vector<store::JobEntry> jobs;
  size_t listed = 0;
  jobs::Transferred moved;
  std::vector<model::Problem> problems;
  bool complete = true;  // Every node has answered.
};

// Two fetches at once would write to the same unfinished files.
Result<os::ScopedFd> Claim(const fs::path& work_path) {
  if (const Status writable = store::CheckWritable(work_path); !writable) return writable.error();
  os::ScopedFd fd(open((work_path / store::kTracesFolder).c_str(), O_RDONLY | O_CLOEXEC));
  if (fd && flock(fd.get(), LOCK_EX | LOCK_NB) != 0 && errno == EWOULDBLOCK) {
    Note("waiting for another fetch to " + work_path.native());
    flock(fd.get(), LOCK_EX);
  }
  return fd;
}

void PrintFetched(const Fetched& fetched, const fs::path& work_path, Output& out) {
  const jobs::Transferred& moved = fetched.moved;
  std::string ids;
  for (auto job = fetched.jobs.rbegin(); job != fetched.jobs.rend(); ++job) {
    ids += (ids.empty() ? "" : ", ") + job->id;
  }
  out.Print("{} {}: fetched {} ({}) to {}", fetched.jobs.size() == 1 ? "Job" : "Jobs",
            model::Printable(ids),
            model::CountText(moved.in_place.size() - moved.already_there, "dump"),
            model::SizeText(moved.bytes), model::Printable(work_path.native()));
  if (moved.already_there > 0) out.Print("; {} already there", moved.already_there);
  if (const size_t left = fetched.listed - moved.in_place.size(); left > 0) {
    out.Print("; {} missing. Repeat the command to go on", left);
  }
  out.Write(".\n");
  if (moved.in_place.empty()) return;
  out.Print("Next: {}\n", model::Printable(NextCommand("diagnose", work_path, fetched.jobs[0].id)));
}

void WriteFetched(const Fetched& fetched, const fs::path& work_path, Output& out) {
  const jobs::Transferred& moved = fetched.moved;
  JsonWriter json(out);
  json.Object([&] {
    json.Key("jobs").Array([&] {
      for (const store::JobEntry& job : fetched.jobs) json.Value(job.id);
    });
    json.Member("work_path", work_path.native());
    json.Member("fetched", moved.in_place.size() - moved.already_there);
    json.Member("already_there", moved.already_there);
    json.Member("missing", fetched.listed - moved.in_place.size());
    json.Member("bytes", moved.bytes);
    json.Member("bytes_sent", moved.bytes_sent);
    WriteProblems(fetched.problems, json);
  });
}

class Fetch : public Command {
 public:
  Help Describe() const override {
    return {.name = "fetch",
            .summary = "Copy a job's dumps from the nodes that it ran on",
            .details =
                "A job that still runs is dumped first. DIR becomes a work path that the other\n"
                "commands read. A second fetch goes on where the first stopped, and moves only\n"
                "what is new. Without --nodes or a Slurm job, this node is asked. The exit status\n"
                "is 1 if a node or a dump is missing; the rest is fetched all the same.",
            .examples = {{"fetch --job 4711 -o traces", "All steps of a Slurm job"},
                         {"fetch --nodes 'gpu[001-128]' -o traces", "The newest job there"}}};
  }

  void Declare(Options& options) override {
    const auto set_most = [this](const std::string& value) -> Status {
      const Result<uint64_t> size = config::ReadSize(value);
      if (!size) return size.error();
      transfer_.most_per_node = *size == 0 ? UINT64_MAX : *size;
      return Ok{};
    };
    options.Value("-o,--output", "DIR", IntoNonEmpty(output_), "Where to put them (required)");
    options.Value("--job", "ID", IntoNonEmpty(job_),
                  "The job, or all its steps (default: the newest)");
    DeclareNodes(options, nodes_);
    options.Value("--max-size", "SIZE", set_most,
                  "The most to take from one node (default: 16G; 0 is no limit)");
    DeclareFormat(options, format_);
  }

  int Run(Output& out) override {
    if (output_.empty()) return FailUsage("say where to put the dumps, with -o DIR");
    transfer_.work_path = output_;
    Result<std::vector<jobs::Host>> hosts = nodes_.Hosts(job_);
    if (!hosts) {
      Note("cannot ask the job's nodes: " + hosts.error().message);
      hosts = std::vector<jobs::Host>();
    }
    const Result<Fetched> fetched =
        hosts->empty() && !nodes_.has_connection() ? CopyFromHere() : FetchFrom(*hosts);
    if (!fetched) return Fail(fetched.error());
    jobs::NoteProblems(fetched->problems);
    format_ == Format::kJson ? WriteFetched(*fetched, output_, out)
                             : PrintFetched(*fetched, output_, out);
    const bool whole = fetched->listed > 0 && fetched->moved.in_place.size() == fetched->listed;
    return whole && fetched->complete ? kAnswered : kCouldNot;
  }

 private:
  // A daemon may listen only on loopback, or have a certificate only for the host's name.
  static jobs::Host ThisNode(const jobs::Access& access) {
    const jobs::Host loopback{"localhost"};
    return jobs::NodeClient(access, loopback).ListProcesses() ? loopback
                                                              : jobs::Host{store::OwnHost()};
  }

  Result<Fetched> FetchFrom(const std::vector<jobs::Host>& hosts) const {
    const Result<jobs::Access> access = nodes_.Resolve();
    if (!access) return access.error();
    jobs::Cluster cluster(*access, hosts.empty() ? std::vector{ThisNode(*access)} : hosts);
    const Result<jobs::FoundJobs> found = jobs::FindJobs(cluster, job_, jobs::Steps::kAll, {});
    const Result<os::ScopedFd> claim = found ? Claim(output_) : found.error();
    if (!claim) {
      jobs::NoteProblems(cluster.Problems());
      return claim.error();
    }
    std::vector<std::string> wanted;
    for (const store::JobEntry& job : found->jobs) {
      for (const store::DumpEntry& dump : job.dumps) {
        if (!dump.live) wanted.push_back(dump.directory);
      }
    }
    Fetched fetched{found->jobs, wanted.size(),
                    jobs::Transfer(cluster, found->offers, wanted, transfer_)};
    fetched.problems = cluster.Problems();
    fetched.complete = cluster.CountAnswering() == cluster.size();
    return fetched;
  }

  Result<Fetched> CopyFromHere() const {
    const Result<jobs::FreshCatalog> here = jobs::DumpAndListHere({.id = job_});
    if (!here) return here.error();
    const Result<std::vector<store::JobEntry>> jobs =
        jobs::ChooseJobs(here->catalog, job_.empty() ? here->id : job_, jobs::Steps::kAll);
    const Result<os::ScopedFd> claim = jobs ? Claim(output_) : jobs.error();
    if (!claim) return claim.error();
    Fetched fetched;
    fetched.jobs = *jobs;
    fetched.problems = here->catalog.problems;
    for (const store::JobEntry& job : *jobs) {
      for (const store::DumpEntry& dump : job.dumps) {
        if (!dump.live) Copy(dump.directory, fetched);
      }
    }
    return fetched;
  }

  void Copy(const fs::path& directory, Fetched& fetched) const {
    ++fetched.listed;
    const std::string place = directory.parent_path().filename() / directory.filename();
    jobs::IncomingDump dump(output_, place, jobs::BytesIn(directory));
    if (dump.IsInPlace()) {
      ++fetched.moved.already_there;
    } else if (const Status copied = dump.CopyFrom(directory); !copied) {
      dump.Discard();
      return fetched.problems.push_back({directory, copied.error().message});
    }
    fetched.moved.bytes += dump.size();
    fetched.moved.in_place.insert(place);
  }

  std::string output_;
  std::string job_;
  jobs::NodeOptions nodes_;
  jobs::TransferOptions transfer_;
  Format format_ = Format::kText;
};

}  // namespace

std::unique_ptr<Command> MakeFetch() { return std::make_unique<Fetch>(); }

}  // namespace uctrace::cli
