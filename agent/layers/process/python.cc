#include "agent/layers/process/python.h"

#include <unistd.h>

#include <cstdio>
#include <cstdlib>
#include <cstring>
#include <string_view>

#include "agent/layers/process/exceptions.h"
#include "agent/runtime/recording.h"
#include "agent/runtime/symbols.h"
#include "recorder/digest.h"
#include "recorder/job_identity.h"
#include "recorder/thread_id.h"

namespace uctrace::agent::process::python {
namespace {

using recorder::python::Position;
using recorder::python::Reader;
using Object = uint64_t;

abi::PythonFields fields;
const recorder::python::Layout* layout = nullptr;
bool expected = false;
bool hooked = false;

struct Api {
  uint64_t (*thread_state)();
  int (*holds_lock)();
  int (*add_audit_hook)(int (*)(const char*, Object, void*), void*);
  Object (*tuple_item)(Object, int64_t);
  Object (*text_of)(Object);
  void (*release)(Object);
  void (*clear_error)();
} api;

uint64_t Read(uint64_t address) {
  uint64_t word = 0;
  memcpy(&word, reinterpret_cast<const void*>(address), sizeof word);
  return word;
}

// Python raises this event just before it prints an uncaught exception, whatever the script has
// made of sys.excepthook.
int OnAudit(const char* event, Object arguments, void* /*unused*/) {
  if (event[0] != 's' || strcmp(event, "sys.excepthook") != 0) return 0;
  const int saved = errno;
  if (expected) AllowRecordingOfEarlyEnd();
  StartRecordingOfEarlyEnd();
  if (IsRecordedProcess()) {
    const Reader reader(fields, getpid());
    const Object exception = api.tuple_item(arguments, 2);
    abi::ExceptionRow row{.state = abi::ExceptionState::kUncaught};
    reader.ReadException(exception, api.tuple_item(arguments, 3), row);
    if (const Object text = row.text[0] == '\0' ? api.text_of(exception) : 0) {
      reader.ReadText(text, row.text);
      api.release(text);
    }
    api.clear_error();
    NoteException(row);
  }
  errno = saved;
  return 0;
}

void FindInterpreter(const void* inside) {
  const auto find = [inside]<typename T>(T& symbol, const char* name) {
    return (symbol = reinterpret_cast<T>(FindFrom(inside, name))) != T{};
  };
  const char* (*version)() = nullptr;
  uint64_t type_type = 0;
  if (!find(version, "Py_GetVersion") || !find(type_type, "PyType_Type") ||
      !find(fields.code_type, "PyCode_Type") || !find(fields.text_type, "PyUnicode_Type") ||
      !find(api.thread_state, "PyGILState_GetThisThreadState") ||
      !find(api.holds_lock, "PyGILState_Check") ||
      !find(api.add_audit_hook, "PySys_AddAuditHook") || !find(api.tuple_item, "PyTuple_GetItem") ||
      !find(api.text_of, "PyObject_Str") || !find(api.release, "Py_DecRef") ||
      !find(api.clear_error, "PyErr_Clear")) {
    return;
  }
  // Free-threaded and reference-tracing builds have longer object headers.
  if (strncmp(version(), "3.", 2) != 0 || strstr(version(), "free-threading") != nullptr ||
      Read(fields.code_type + recorder::python::kTypeOffset) != type_type) {
    return;
  }
  fields.minor = strtoul(version() + 2, nullptr, 10);
  layout = recorder::python::FindLayout(fields.minor);
}

// A hook that is added before the interpreter has chosen its allocator is freed with the wrong one.
void TryHook() {
  if (hooked || api.thread_state() == 0 || api.holds_lock() == 0) return;
  hooked = true;
  if (api.add_audit_hook(OnAudit, nullptr) != 0) api.clear_error();
}

}  // namespace

bool ExpectStart() {
  if (dlsym(RTLD_DEFAULT, "Py_BytesMain") == nullptr) return false;
  // Most scripts that a scheduler starts by itself never use MPI.
  const recorder::JobIdentity job = recorder::IdentifyJob();
  const std::string_view launcher = job.launcher;
  return expected =
             job.rank >= 0 && launcher != "slurm" && launcher != "flux" && launcher != "pals";
}

void StartIfLaunched() {
  if (!expected || hooked) return;
  if (layout == nullptr) FindInterpreter(nullptr);
  if (layout != nullptr) TryHook();
}

bool Start(const void* inside) {
  if (layout == nullptr) FindInterpreter(inside);
  if (layout == nullptr) return false;
  TryHook();
  if (recorder::ThreadId() == getpid()) fields.main_state = api.thread_state();
  abi::PythonFields& shown = segment.header().python;
  shown = {0, fields.main_state, fields.code_type, fields.text_type};
  recorder::Publish(shown.minor, fields.minor);
  return true;
}

Position CurrentPosition() {
  const uint64_t frame = recorder::python::CurrentFrame(*layout, api.thread_state(), Read);
  return recorder::python::PositionOf(*layout, fields.code_type, frame, Read);
}

uint64_t DigestOf(const Position& position) {
  using recorder::Mix;
  const uint64_t place =
      Read(position.code + layout->first_line) << 32 | static_cast<uint32_t>(position.offset);
  return Mix(Mix(Mix(0, position.code), place), Read(position.code + layout->file));
}

abi::ScriptSiteRow Describe(const Position& position, uint32_t site) {
  abi::ScriptFrame frame;
  Reader(fields, 0).ReadFrame(position, frame);
  return {site, AddString(frame.file), AddString(frame.function), frame.line};
}

uint32_t ReadFrames(std::span<abi::ScriptFrame> frames) {
  if (layout == nullptr) return 0;
  return static_cast<uint32_t>(Reader(fields, getpid()).ReadFrames(api.thread_state(), frames));
}

void NoteHandledException() {
  if (layout == nullptr || HasUncaughtException()) return;
  const Reader reader(fields, getpid());
  const Object exception = reader.HandledException(api.thread_state());
  if (exception == 0) return;
  abi::ExceptionRow row{.state = abi::ExceptionState::kOpen};
  reader.ReadException(exception, reader.TracebackOf(exception), row);
  NoteException(row);
}

}  // namespace uctrace::agent::process::python
