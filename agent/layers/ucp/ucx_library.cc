#include "agent/layers/ucp/ucx_library.h"

#include <pthread.h>
#include <ucs/debug/log_def.h>

#include <cstdarg>
#include <cstdio>

#include "agent/layers/process/process.h"
#include "agent/layers/process/python.h"
#include "agent/record/failures.h"
#include "agent/runtime/process_facts.h"
#include "agent/runtime/recording.h"
#include "agent/runtime/symbols.h"
#include "model/facts.h"

namespace uctrace::agent {
namespace {

constexpr unsigned kOldestMinor = 11;
constexpr unsigned kNewestCheckedMinor = 22;

pthread_once_t once = PTHREAD_ONCE_INIT;
bool supported = false;
bool newer_than_checked = false;

ucs_log_func_rc_t OnLog(const char* /*file*/, unsigned /*line*/, const char* /*function*/,
                        ucs_log_level_t level, const ucs_log_component_config_t* /*component*/,
                        const char* format, va_list arguments) {
  if (level <= UCS_LOG_LEVEL_ERROR) {
    const int saved = errno;  // The format may have %m, and so may the next handler's.
    char text[sizeof(abi::ErrorRow::text)];
    vsnprintf(text, sizeof text, format, arguments);
    NoteUcxFailure(Layer::kUcp, 0, "UCX error", text);
    errno = saved;
  }
  return UCS_LOG_FUNC_RC_CONTINUE;
}

bool CheckVersion(char (&why_not)[128]) {
  auto* get = Next<void(unsigned*, unsigned*, unsigned*)>("ucp_get_version").Get();
  if (get == nullptr) {
    // UCT alone does not tell its version. This function came with the layout that is needed.
    snprintf(why_not, sizeof why_not, "UCX is older than 1.%u", kOldestMinor);
    return FindNext("uct_iface_estimate_perf") != nullptr;
  }
  unsigned major = 0;
  unsigned minor = 0;
  unsigned patch = 0;
  get(&major, &minor, &patch);
  char version[40];
  snprintf(version, sizeof version, "%u.%u.%u", major, minor, patch);
  SetFact(fact::kUcxVersion, version);
  snprintf(why_not, sizeof why_not, "UCX %s is not supported: it must be 1.%u or a later 1.x",
           version, kOldestMinor);
  newer_than_checked = minor > kNewestCheckedMinor;
  if (newer_than_checked)
    Log("UCX %s is newer than 1.%u: UCT completions are not followed", version,
        kNewestCheckedMinor);
  return major == 1 && minor >= kOldestMinor;
}

void Start() {
  process::KeepOutput();
  if (segment.header().mpi_phase == MpiPhase::kNotStarted) {
    RecordAffinity();
    process::python::Start(nullptr);
  }
  char why_not[128];
  supported = CheckVersion(why_not);
  if (!supported) {
    SetLayerFact(fact::kUcpLayer, why_not);
    SetLayerFact(fact::kUctLayer, why_not);
  } else if (auto* push = Next<void(ucs_log_func_t)>("ucs_log_push_handler").Get()) {
    push(OnLog);
  }
}

}  // namespace

bool StartUcx() {
  if (!StartRecording()) return false;
  pthread_once(&once, Start);
  return supported;
}

bool IsUcxNewerThanChecked() { return newer_than_checked; }

const char* UcxStatusText(ucs_status_t status) {
  static constinit Next<const char*(ucs_status_t)> next("ucs_status_string");
  auto* text = next.Get();
  return text == nullptr ? "" : text(status);
}

}  // namespace uctrace::agent
