// C++ exceptions are seen in the unwinder, which all runtimes share, and not in __cxa_throw, of
// which a process may have several. None of the program's code is run to describe one.
#include "agent/layers/process/exceptions.h"

#include <unwind.h>

#include <cerrno>
#include <cstdio>
#include <cstring>
#include <string_view>

#include "agent/layers/process/libc.h"
#include "agent/layers/process/memory.h"
#include "agent/layers/process/process.h"
#include "agent/record/call_stacks.h"
#include "agent/record/thread.h"
#include "recorder/thread_id.h"

namespace uctrace::agent::process {
namespace {

constexpr uint64_t kLibstdcxx = 0x474e5543'432b2b00;  // "GNUCC++", and 1 for an exception_ptr's.

// The Itanium C++ ABI's std::type_info, and that of a class with one base.
struct TypeInfo {
  const TypeInfo* const* table;  // Its own type comes before its virtual functions.
  const char* name;
  const TypeInfo* base;
};

abi::ExceptionRow* note = nullptr;
std::atomic<bool> writing{false};
std::atomic<const _Unwind_Exception*> noted{nullptr};
std::atomic<uint64_t> throws{0};
std::atomic<uint64_t> unwound_ns{0};

constinit Libc<_Unwind_Reason_Code(_Unwind_Exception*)> next_raise("_Unwind_RaiseException");
constinit Libc<void(_Unwind_Exception*)> next_delete("_Unwind_DeleteException");

[[gnu::constructor]] void Resolve() { ResolveAll(next_raise, next_delete); }

// The first of the runtime's words before the header: the type, or what an exception_ptr holds.
const void* LeadOf(const _Unwind_Exception* header) {
  return reinterpret_cast<const void* const*>(header)[-10];
}

// Null unless the object is a string, or has std::runtime_error's or std::logic_error's.
const char* TextOf(const TypeInfo* type, const void* object) {
  const auto* words = static_cast<const char* const*>(object);
  for (;; type = type->base) {
    const std::string_view name = type->name;
    if (name == "PKc" || name.starts_with("NSt7__cxx1112basic_stringIc")) return words[0];
    if (name == "St13runtime_error" || name == "St11logic_error") return words[1];
    const TypeInfo* kind = type->table[-1];
    if (kind == nullptr || strcmp(kind->name, "N10__cxxabiv120__si_class_type_infoE") != 0) {
      return nullptr;
    }
  }
}

// Unwinding takes longer than a throw, so of a program that throws all the time few get a stack.
uint32_t StackOfThrow(const void* return_address) {
  constexpr uint64_t kAlways = 64;
  constexpr uint64_t kPauseNs = 10'000'000;
  constexpr uint32_t kMostSites = 1024;  // The rest are for MPI's calls.
  Thread* thread = current_thread;
  if (thread == nullptr || IsInWatchedHandler() || thread->site_rows.size() > kMostSites) return 0;
  const uint64_t now_ns = recorder::ReadNs(CLOCK_MONOTONIC_COARSE);
  if (++throws > kAlways && now_ns - unwound_ns < kPauseNs) return 0;
  unwound_ns = now_ns;
  return SiteOfStack(*thread, return_address);
}

[[gnu::noinline]] void NoteThrow(const _Unwind_Exception* header, const void* return_address) {
  if (header->exception_class >> 8 != kLibstdcxx >> 8 || noted == header) return;
  const int saved = errno;
  const bool is_copy = header->exception_class != kLibstdcxx;
  const _Unwind_Exception* original =
      is_copy ? static_cast<const _Unwind_Exception*>(LeadOf(header)) - 1 : header;
  const auto* type = static_cast<const TypeInfo*>(LeadOf(original));
  abi::ExceptionRow row{.state = abi::ExceptionState::kOpen, .is_mangled = 1};
  row.stack = StackOfThrow(return_address);
  const char* name = type->name + (type->name[0] == '*' ? 1 : 0);
  memcpy(row.type, name, strnlen(name, sizeof row.type - 1));
  // A thrown pointer may point anywhere.
  if (const char* text = TextOf(type, original + 1); text != nullptr && name[0] == 'P') {
    TryCopy(row.text, reinterpret_cast<uintptr_t>(text), sizeof row.text - 1);
    const size_t length = strlen(row.text);
    memset(row.text + length, 0, sizeof row.text - length);
  } else if (text != nullptr) {
    memcpy(row.text, text, strnlen(text, sizeof row.text - 1));
  }
  if (!HasUncaughtException()) {
    NoteException(row);
    noted = header;
  }
  errno = saved;
}

}  // namespace

void ReserveException() { note = TryReserve<abi::ExceptionRow>(abi::Table::kException, 1); }

void NoteException(const abi::ExceptionRow& exception) {
  if (note == nullptr || !IsRecording() || writing.exchange(true)) return;
  noted = nullptr;
  {
    const recorder::ScopedChange change(note->sequence);
    constexpr size_t kAfterSequence = offsetof(abi::ExceptionRow, state);
    memcpy(&note->state, &exception.state, sizeof exception - kAfterSequence);
    const Thread* thread = current_thread;
    note->tid = thread != nullptr ? thread->row->tid : recorder::ThreadId();
    note->call = thread != nullptr ? thread->calls() : 0;
    note->time = recorder::ReadTicks(segment.header().clock);
  }
  writing = false;
}

bool HasUncaughtException() {
  return note != nullptr && recorder::Load(note->state) == abi::ExceptionState::kUncaught;
}

// Both end in a jump, so the unwinder finds no frame of theirs.
UCTRACE_INTERPOSE(_Unwind_Reason_Code, _Unwind_RaiseException, (_Unwind_Exception * header)) {
  if (IsRecording()) NoteThrow(header, __builtin_return_address(0));
  return (*next_raise)(header);
}

UCTRACE_INTERPOSE(void, _Unwind_DeleteException, (_Unwind_Exception * header)) {
  if (noted == header && note != nullptr) {
    noted = nullptr;
    recorder::Store(note->state, abi::ExceptionState::kOver);
  }
  (*next_delete)(header);
}

}  // namespace uctrace::agent::process
