#include "agent/runtime/process_facts.h"

#include <fcntl.h>
#include <sched.h>
#include <unistd.h>

#include <algorithm>
#include <array>
#include <atomic>
#include <cinttypes>
#include <climits>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <span>
#include <string_view>
#include <utility>

#include "agent/runtime/recording.h"
#include "model/facts.h"
#include "recorder/clock.h"
#include "recorder/job_identity.h"
#include "recorder/scheduling.h"
#include "recorder/secrets.h"
#include "recorder/table_writer.h"

namespace uctrace::agent {
namespace {

constexpr auto kListedVariables = std::to_array<std::string_view>(
    {"UCX_", "OMPI_MCA_", "MPIR_CVAR_", "UCTRACE_", "SLURM_JOB_ID=", "SLURM_STEP_ID=",
     "SLURM_ARRAY_JOB_ID=", "SLURM_ARRAY_TASK_ID=", "SLURM_JOB_NODELIST=", "SLURM_STEP_NODELIST=",
     "SLURM_CPUS_PER_TASK=", "PBS_NODEFILE=", "LSB_DJOB_HOSTFILE=", "CUDA_VISIBLE_DEVICES="});

std::atomic<uint64_t> delay_of_ended_threads{0};
constinit recorder::TableWriter<abi::SchedulingRow> scheduling_rows(segment,
                                                                    abi::Table::kScheduling);

// Leaves the last byte alone, and returns how many it has read.
size_t ReadStart(const char* path, std::span<char> text) {
  const int fd = open(path, O_RDONLY | O_CLOEXEC);
  if (fd < 0) return 0;
  const ssize_t length = read(fd, text.data(), text.size() - 1);
  close(fd);
  return std::max<ssize_t>(length, 0);
}

void RecordFile(const char* key, const char* path) {
  char text[2048];
  const size_t length = ReadStart(path, text);
  if (length == 0) return;
  text[length - 1] = '\0';  // Its final newline.
  SetFact(key, text);
}

void RecordJob(const char* host) {
  recorder::JobIdentity job = recorder::IdentifyJob();
  abi::Header& header = segment.header();
  // Without a launcher, the processes of one `uctrace-ctl run` are a job, and others stand alone.
  const char* run = getenv("UCTRACE_RUN_ID");
  if (job.key[0] == '\0' && run != nullptr && *run != '\0') {
    snprintf(job.key, sizeof job.key, "run:%.128s", run);
  } else if (job.key[0] == '\0') {
    snprintf(job.key, sizeof job.key, "process:%.64s:%d:%" PRIu64, host, header.loader_pid,
             header.loader_time_ns);
  }
  recorder::Store(header.rank, job.rank);
  recorder::Store(header.world_size, job.size);
  SetFact(fact::kJobKey, job.key);
  if (job.launcher[0] != '\0') SetFact(fact::kLauncher, job.launcher);
  if (job.name[0] != '\0') SetFact(fact::kJobName, job.name);
  char spawn[16];
  snprintf(spawn, sizeof spawn, "%" PRIu32, job.spawn);
  if (job.spawn != 0) SetFact(fact::kSpawn, spawn);
}

// The first argument that is no option, nor mpi4py's own runner. Of the rest, none is kept.
void RecordScript(std::string_view program) {
  if (!program.substr(program.rfind('/') + 1).starts_with("python")) return;
  char text[2048] = {};
  const size_t length = ReadStart("/proc/self/cmdline", text);
  bool is_value = true;  // Of the option before it, or the interpreter's own name.
  for (const char* word = text; word < text + length; word += strlen(word) + 1) {
    const std::string_view view = word;
    if (std::exchange(is_value, view == "-W" || view == "-X" || view == "-rc")) continue;
    if (view == "-c" || view == "-") return;
    if (!view.starts_with('-') && view != "mpi4py" && !view.starts_with("mpi4py.")) {
      return SetFact(fact::kScript, word);
    }
  }
}

}  // namespace

void RecordEnvironment() {
  for (char** entry = environ; entry != nullptr && *entry != nullptr; ++entry) {
    const std::string_view setting = *entry;
    const size_t equals = setting.find('=');
    const auto matches = [&](std::string_view listed) { return setting.starts_with(listed); };
    if (equals == std::string_view::npos || std::ranges::none_of(kListedVariables, matches)) {
      continue;
    }
    char key[256];
    snprintf(key, sizeof key, "%s%.*s", fact::kEnvironmentPrefix, static_cast<int>(equals), *entry);
    const char* value = *entry + equals + 1;
    SetFact(key, recorder::MayBeSecret({*entry, equals}, value) ? recorder::kWithheld : value);
  }
}

void RecordProcessFacts() {
  char host[HOST_NAME_MAX + 1] = {};
  gethostname(host, sizeof host - 1);
  SetFact(fact::kAgentVersion, UCTRACE_VERSION);
  SetFact(fact::kHost, host);
  RecordJob(host);
  char path[PATH_MAX];
  if (realpath("/proc/self/exe", path) != nullptr) {
    SetFact(fact::kProgram, path);
    RecordScript(path);
  }
  if (getcwd(path, sizeof path) != nullptr) SetFact(fact::kCwd, path);
  RecordFile(fact::kBootId, "/proc/sys/kernel/random/boot_id");
  RecordFile(fact::kMemoryCgroup, "/proc/self/cgroup");
  RecordEnvironment();
}

void RecordAffinity() {
  constexpr int kMostCpus = 8192;
  cpu_set_t cpus[kMostCpus / CPU_SETSIZE];
  if (sched_getaffinity(0, sizeof cpus, cpus) != 0) return;
  const auto has = [&](int cpu) { return cpu < kMostCpus && CPU_ISSET_S(cpu, sizeof cpus, cpus); };
  char text[2048] = {};
  size_t length = 0;
  for (int cpu = 0; cpu < kMostCpus && length + 16 < sizeof text; ++cpu) {
    if (!has(cpu)) continue;
    const int first = cpu;
    while (has(cpu + 1)) ++cpu;
    length += snprintf(text + length, 8, length == 0 ? "%d" : ",%d", first);
    if (cpu > first) length += snprintf(text + length, 8, "-%d", cpu);
  }
  SetFact(fact::kCpus, text);
}

void RecordScheduling() {
  std::optional<abi::SchedulingRow> row = recorder::ReadScheduling(0);
  if (!row) return;
  row->all_delay += delay_of_ended_threads;
  scheduling_rows.TryAdd(*row);
}

void KeepDelayOfThread() {
  constexpr uint64_t kLeastCpuNs = 2'000'000;  // Reading /proc then costs under a hundredth of it.
  if (recorder::ReadNs(CLOCK_THREAD_CPUTIME_ID) >= kLeastCpuNs)
    delay_of_ended_threads += recorder::ReadOwnDelay();
}

}  // namespace uctrace::agent
