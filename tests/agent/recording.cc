#include "tests/agent/recording.h"

#include <fcntl.h>
#include <unistd.h>

#include <algorithm>
#include <stdexcept>

#include "recorder/reader.h"
#include "symbols/resolver.h"
#include "tests/support/check.h"
#include "tests/support/product.h"

namespace uctrace::test {
namespace {

model::Process Read(const std::filesystem::path& path) {
  const int fd = Check(open(path.c_str(), O_RDONLY | O_CLOEXEC), path);
  const auto snapshot = recorder::TakeSnapshot(fd, recorder::Parts::kTablesAndRings);
  close(fd);
  if (!snapshot) throw std::runtime_error(snapshot.error().message);
  Result<model::Process> process = recorder::Decode(*snapshot);
  if (!process) throw std::runtime_error(process.error().message);
  if (process->losses.malformed != 0) throw std::runtime_error("the agent wrote malformed rows");
  return std::move(*process);
}

}  // namespace

Argv Preloaded(const Argv& command, const Argv& settings) {
  const char* sanitized = getenv("AGENT_TEST_PRELOAD");  // From scripts/sanitize.
  return Concat({{"env", "LD_PRELOAD=" + (sanitized != nullptr ? sanitized : AgentPath())},
                 settings,
                 command});
}

std::vector<std::filesystem::path> Segments() {
  std::vector<std::filesystem::path> paths;
  for (const auto& entry : std::filesystem::directory_iterator("/dev/shm")) {
    if (entry.path().filename().string().starts_with(abi::kSegmentPrefix)) paths.push_back(entry);
  }
  return paths;
}

Recording Collect(Outcome outcome) {
  Recording recorded{std::move(outcome)};
  symbols::Resolver resolver;
  for (const std::filesystem::path& path : Segments()) {
    resolver.Resolve(recorded.job.processes.emplace_back(Read(path)));
    recorded.job.world_size = recorded.job.processes.back().world_size;
    std::filesystem::remove(path);
  }
  std::ranges::sort(recorded.job.processes, {}, &model::Process::rank);
  return recorded;
}

Recording Record(const Stack& stack, int ranks, const std::string& source, const std::string& mode,
                 const Argv& settings) {
  const std::string program = Compile(stack.c, source);
  return Collect(RunCommand(stack.mpi.Launch(ranks, Preloaded({program, mode}, settings))));
}

std::vector<model::Event> Events(const model::Process& process, std::string_view name,
                                 uint16_t completion) {
  std::vector<model::Event> found;
  for (const model::Event& event : process.events) {
    if (process.op(event.op).name == name && (event.flags & kFlagCompletion) == completion) {
      found.push_back(event);
    }
  }
  return found;
}

model::Event Only(const model::Process& process, std::string_view name, uint16_t completion) {
  const std::vector<model::Event> found = Events(process, name, completion);
  if (found.size() == 1) return found[0];
  throw std::runtime_error(std::to_string(found.size()) + " events of " + std::string(name));
}

std::map<std::string, uint64_t> CallCounts(const model::Process& process) {
  std::map<std::string, uint64_t> counts;
  for (const model::Site& site : process.sites) {
    const model::Op& op = process.op(site.op);
    if (op.layer == Layer::kMpi && site.count != 0) counts[op.name] += site.count;
  }
  return counts;
}

std::string CallOf(const model::Process& process, const model::Event& event) {
  return process.op(process.sites[event.site].op).name;
}

std::string Marked(const std::string& source, std::string_view marker) {
  return source + ":" + std::to_string(MarkedLine(SourcePath(source), marker));
}

const model::Channel& ChannelOf(const model::Process& process, int32_t peer, int32_t tag) {
  for (const model::Channel& channel : process.channels) {
    if (channel.peer == peer && channel.tag == tag) return channel;
  }
  throw std::runtime_error("no channel to " + std::to_string(peer) + " with tag " +
                           std::to_string(tag));
}

}  // namespace uctrace::test
