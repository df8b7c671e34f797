#include "recorder/job_identity.h"

#include <fcntl.h>
#include <sys/socket.h>
#include <unistd.h>

#include <algorithm>
#include <cinttypes>
#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <initializer_list>
#include <span>
#include <string_view>

#include "recorder/digest.h"

namespace uctrace::recorder {
namespace {

int32_t FirstNumber(std::initializer_list<const char*> variables, int32_t otherwise) {
  for (const char* variable : variables) {
    const char* text = getenv(variable);
    if (text == nullptr) continue;
    char* end = nullptr;
    const int64_t value = strtoll(text, &end, 10);
    if (end != text && *end == '\0' && value >= 0 && value <= INT32_MAX) {
      return static_cast<int32_t>(value);
    }
  }
  return otherwise;
}

// Returns the length of the text, which is terminated.
size_t ReadProcFile(int32_t pid, const char* name, std::span<char> text) {
  snprintf(text.data(), text.size(), "/proc/%d/%s", pid, name);
  const int fd = open(text.data(), O_RDONLY | O_CLOEXEC);
  const ssize_t length = fd < 0 ? 0 : std::max<ssize_t>(read(fd, text.data(), text.size() - 1), 0);
  if (fd >= 0) close(fd);
  text[length] = '\0';
  return length;
}

// Of /proc/PID/stat, counted from 1 as in proc(5). 0 if it cannot be read.
uint64_t StatusField(int32_t pid, int field) {
  char text[512];
  ReadProcFile(pid, "stat", text);
  const char* at = strrchr(text, ')');
  for (int i = 2; i < field && at != nullptr; ++i) at = strchr(at + 1, ' ');
  return at != nullptr ? strtoull(at, nullptr, 10) : 0;
}

const char* Variable(const char* name) {
  const char* value = getenv(name);
  return value != nullptr ? value : "";
}

// Where a site limits Hydra's ports, each launch gets the same one. This digest has whatever else
// all ranks of a launch share and other launches do not.
uint32_t DigestOfHydraLaunch(int32_t proxy) {
  constexpr int kParentField = 4;
  constexpr int kStartField = 22;
  // Only a run around the launcher is certain to be around all ranks.
  const char* run = Variable("UCTRACE_RUN_ID");
  const size_t length = strspn(run, "0123456789abcdef");
  uint64_t digest =
      DigestBytes(run, length == kDigitsOfRunId ? length : 0, DigestText(Variable("SLURM_JOB_ID")));
  if (FirstNumber({"MPI_LOCALNRANKS"}, -1) == FirstNumber({"PMI_SIZE"}, 0)) {
    const auto launcher = static_cast<int32_t>(StatusField(proxy, kParentField));
    const uint64_t identity[] = {static_cast<uint64_t>(launcher),
                                 StatusField(launcher, kStartField)};
    digest = DigestBytes(identity, sizeof identity, digest);
  }
  return static_cast<uint32_t>(digest);
}

// Hydra names a job nowhere but on the command line of the proxy at the other end of PMI_FD.
bool ReadHydraKey(JobIdentity& job) {
  ucred proxy{};
  socklen_t size = sizeof proxy;
  if (getsockopt(FirstNumber({"PMI_FD"}, -1), SOL_SOCKET, SO_PEERCRED, &proxy, &size) != 0) {
    return false;
  }
  char text[2048];
  const size_t length = ReadProcFile(proxy.pid, "cmdline", text);
  const char* port = nullptr;
  const char* group = "0";  // Above 0 in processes that MPI_Comm_spawn started.
  const char* previous = "";
  for (const char* word = text; word < text + length; word += strlen(word) + 1) {
    if (strcmp(previous, "--control-port") == 0) port = word;
    if (strcmp(previous, "--pgid") == 0) group = word;
    previous = word;
  }
  if (port == nullptr) return false;
  snprintf(job.key, sizeof job.key, "hydra:%.128s:%08" PRIx32, port,
           DigestOfHydraLaunch(proxy.pid));
  job.spawn = static_cast<uint32_t>(strtoul(group, nullptr, 10));
  return true;
}

// Intel's Hydra has no such port. Its id also keys the job's traffic, so only a digest is kept.
bool ReadIntelHydraKey(JobIdentity& job) {
  const char* id = getenv("I_MPI_HYDRA_UUID");
  if (id == nullptr || getenv("PMI_RANK") == nullptr) return false;
  snprintf(job.key, sizeof job.key, "hydra:intel:%016" PRIx64, DigestText(id));
  job.spawn = static_cast<uint32_t>(FirstNumber({"HYDRA_BSTRAP_PGID"}, 0));
  return true;
}

// A launch numbers its worlds from 1: Open MPI 5 after an '@', and Open MPI 4 in the low half of a
// number. Gives the first world's name, and sets the spawn.
void NameFirstWorld(const char* space, JobIdentity& job, std::span<char> name) {
  const char* at = strrchr(space, '@');
  char* end = nullptr;
  const uint64_t number = strtoull(at != nullptr ? at + 1 : space, &end, 10);
  const uint64_t world = at != nullptr ? number : number & 0xffff;
  // A long-lived `prte` runs jobs that have nothing to do with each other.
  if (*end != '\0' || world <= 1 || (at != nullptr && strncmp(space, "prterun", 7) != 0)) {
    snprintf(name.data(), name.size(), "%s", space);
    return;
  }
  job.spawn = static_cast<uint32_t>(world - 1);
  if (at != nullptr) {
    snprintf(name.data(), name.size(), "%.*s@1", static_cast<int>(at - space), space);
  } else {
    snprintf(name.data(), name.size(), "%" PRIu64, number - job.spawn);
  }
}

// `step` is ".2", or empty. In all components of a heterogeneous job, `slurm_job` is the first's.
void NameAfterSlurm(const char* slurm_job, const char* step, JobIdentity& job) {
  const char* array = getenv("SLURM_ARRAY_JOB_ID");
  const char* task = getenv("SLURM_ARRAY_TASK_ID");
  char shown[64] = {};
  if (array != nullptr && task != nullptr) {
    snprintf(shown, sizeof shown, "%.10s_%.10s%.21s ", array, task, step);
  }
  char restart[20] = {};
  if (const int32_t count = FirstNumber({"SLURM_RESTART_COUNT"}, 0); count > 0) {
    snprintf(restart, sizeof restart, " restart=%" PRId32, count);
  }
  snprintf(job.name, sizeof job.name, "%s%.20s%.21s%s", shown, slurm_job, step, restart);
}

// PBS has "4711.server" and "4711[3].server", and LSF "4711" and "4711[3]". An array's task is also
// found by the array's number.
void NameAfterPbsOrLsf(JobIdentity& job) {
  if (const char* pbs = getenv("PBS_JOBID")) {
    const auto digits = static_cast<int>(std::min<size_t>(strcspn(pbs, "["), 20));
    const bool is_task = pbs[digits] == '[';
    snprintf(job.name, sizeof job.name, "%.100s%s%.*s", pbs, is_task ? " " : "",
             is_task ? digits : 0, pbs);
  } else if (const char* lsf = getenv("LSB_JOBID")) {
    const int32_t task = FirstNumber({"LSB_JOBINDEX"}, 0);
    snprintf(job.name, sizeof job.name, "%.20s", lsf);
    if (task > 0) snprintf(job.name, sizeof job.name, "%.20s[%" PRId32 "] %.20s", lsf, task, lsf);
  }
}

// An id is unique only in its Flux instance, which may itself be a job of Flux or another
// scheduler. Flux takes a plain "f" for the "\u0192" that its ids begin with.
void IdentifyFluxJob(const char* id, JobIdentity& job) {
  constexpr char kFlorin[] = "\u0192";
  char outer[sizeof job.name];
  memcpy(outer, job.name, sizeof outer);
  snprintf(job.key, sizeof job.key, "flux:%.40s:%016" PRIx64, id,
           DigestText(Variable("FLUX_JOB_ID_PATH"), DigestText(outer)));
  const char* digits = *id == 'f' ? id + 1 : id;
  if (std::string_view(id).starts_with(kFlorin)) digits = id + strlen(kFlorin);
  snprintf(job.name, sizeof job.name, "f%.20s %s%.20s%s%.80s", digits, kFlorin, digits,
           *outer != '\0' ? " " : "", outer);
  job.launcher = "flux";
  job.rank = FirstNumber({"FLUX_TASK_RANK"}, -1);
  job.size = FirstNumber({"FLUX_JOB_SIZE"}, 0);
}

}  // namespace

JobIdentity IdentifyJob() {
  JobIdentity job;
  const char* space = getenv("PMIX_NAMESPACE");
  const char* slurm_job = getenv("SLURM_JOB_ID");
  const char* slurm_step = getenv("SLURM_STEP_ID");
  if (slurm_job != nullptr) {
    NameAfterSlurm(slurm_job, "", job);
  } else {
    NameAfterPbsOrLsf(job);
  }
  // An mpirun inside an allocation comes first: Slurm's variables then describe its helpers.
  if (space != nullptr && getenv("OMPI_COMM_WORLD_SIZE") != nullptr) {
    job.launcher = "openmpi";
    // Open MPI 4's namespace is a small number. This value is random, but it is a secret.
    const char* secret = getenv("OMPI_MCA_orte_precondition_transports");
    char first[129];
    NameFirstWorld(space, job, first);
    snprintf(job.key, sizeof job.key, "openmpi:%s:%08" PRIx32, first,
             static_cast<uint32_t>(DigestText(secret ? secret : "")));
    job.rank = FirstNumber({"OMPI_COMM_WORLD_RANK"}, -1);
    job.size = FirstNumber({"OMPI_COMM_WORLD_SIZE"}, 0);
  } else if (ReadHydraKey(job) || ReadIntelHydraKey(job)) {
    job.launcher = "hydra";
    job.rank = FirstNumber({"PMI_RANK"}, -1);
    job.size = FirstNumber({"PMI_SIZE"}, 0);
  } else if (const char* flux_job = getenv("FLUX_JOB_ID");
             flux_job != nullptr && getenv("FLUX_TASK_RANK") != nullptr) {
    IdentifyFluxJob(flux_job, job);
  } else if (const char* pals = getenv("PALS_APID");
             pals != nullptr && getenv("PALS_RANKID") != nullptr) {
    job.launcher = "pals";
    snprintf(job.key, sizeof job.key, "pals:%.128s", pals);
    job.rank = FirstNumber({"PALS_RANKID"}, -1);
    job.size = FirstNumber({"PMI_SIZE"}, 0);
  } else if (slurm_job != nullptr && slurm_step != nullptr) {
    job.launcher = "slurm";
    char step[22];
    snprintf(step, sizeof step, ".%.20s", slurm_step);
    NameAfterSlurm(slurm_job, step, job);
    snprintf(job.key, sizeof job.key, "slurm:%s", job.name);
    job.rank = FirstNumber({"SLURM_PROCID"}, -1);
    job.size = FirstNumber({"SLURM_STEP_NUM_TASKS"}, 0);
  } else if (space != nullptr) {
    job.launcher = "pmix";
    snprintf(job.key, sizeof job.key, "pmix:%.128s", space);
    job.rank = FirstNumber({"PMIX_RANK"}, -1);
  }
  return job;
}

}  // namespace uctrace::recorder
