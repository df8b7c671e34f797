#include "agent/layers/mpi/callers.h"

#include <pthread.h>

#include <charconv>
#include <cstdio>
#include <cstring>

#include "agent/layers/process/python.h"
#include "agent/record/call_stacks.h"
#include "agent/runtime/modules.h"
#include "agent/runtime/settings.h"
#include "recorder/scoped_lock.h"

namespace uctrace::agent::mpi {

constinit std::atomic<bool> indirect_callers{false};
[[gnu::tls_model("initial-exec")]] constinit thread_local FortranCall fortran_call;

namespace {

pthread_mutex_t script_mutex = PTHREAD_MUTEX_INITIALIZER;
constinit recorder::TableWriter<abi::ScriptSiteRow> script_rows(segment, abi::Table::kScriptSites);
uint32_t depth = 0;
Extent mpi4py;

namespace python = process::python;

// Returns the key of a site that exists, or 0.
uintptr_t SiteInPython(Thread& thread, Op op) {
  const recorder::python::Position position = python::CurrentPosition();
  if (position.code == 0) return 0;
  const uintptr_t key = SiteKeyOf(python::DigestOf(position));
  if (thread.sites.Find(key, IdOf(op)) != nullptr) return key;
  const Site* site = thread.TryAddSite(key, {0, IdOf(op)});
  if (site == nullptr) return 0;
  const abi::ScriptSiteRow row = python::Describe(position, site->id);
  const recorder::ScopedLock lock(script_mutex);
  if (script_rows.TryAdd(row).row == nullptr) segment.CountDrop(Drop::kOtherRows);
  return key;
}

void ReadDepth() {
  const char* text = SettingOf("UCTRACE_BACKTRACE");
  if (*text == '\0') return;
  const char* end = text + strlen(text);
  const auto [stop, error] = std::from_chars(text, end, depth);
  if (error == std::errc() && stop == end && depth <= abi::kMaxCallers) return;
  depth = 0;
  char warning[160];
  snprintf(warning, sizeof warning,
           "UCTRACE_BACKTRACE='%.64s' is not a number from 0 to %u; no call stacks were taken",
           text, abi::kMaxCallers);
  SetFact("warning.UCTRACE_BACKTRACE", warning);
  Log("%s", warning);
}

}  // namespace

void PrepareCallers() {
  ReadDepth();
  Extent extension;
  const bool has_mpi4py = ForEachModule([&](const dl_phdr_info& module) {
    extension = ExtentOf(module);
    return strstr(module.dlpi_name, "/mpi4py/MPI.") != nullptr;
  });
  const bool readable = python::Start(reinterpret_cast<void*>(has_mpi4py ? extension.start : 0));
  if (has_mpi4py && readable) {
    mpi4py = extension;
  } else if (has_mpi4py) {
    SetFact("warning.python", "call sites lie in mpi4py: the lines of this Python cannot be read");
  }
  if ((has_mpi4py && readable) || depth > 0) indirect_callers = true;
}

const void* FindCaller(Thread& thread, Op op, const void* return_address, const void* frame) {
  uintptr_t key = 0;
  if (IsInFortranCall(frame)) {
    // A binding describes an array section with datatypes of its own.
    if (InfoOf(op).kind == OpKind::kLocal && PlainFormOf(op) != fortran_call.op) return nullptr;
    return_address = fortran_call.return_address;
  } else if (mpi4py.Contains(return_address)) {
    key = SiteInPython(thread, op);
  }
  if (key == 0 && depth > 0) {
    key = SiteWithCallers(thread, op, return_address, depth);
  }
  return key == 0 ? return_address : reinterpret_cast<const void*>(key);
}

}  // namespace uctrace::agent::mpi
