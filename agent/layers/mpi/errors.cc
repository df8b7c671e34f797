// Under the default error handler a failing call never returns, and a handler of the agent's own
// would change MPICH's output. So the functions with which each library invokes a handler are
// wrapped: they note the error, then forward.
#include "agent/layers/mpi/errors.h"

#include <algorithm>
#include <cinttypes>
#include <cstdarg>
#include <cstdio>
#include <span>

#include "agent/layers/mpi/comms.h"
#include "agent/layers/mpi/handles.h"
#include "agent/layers/mpi/point_to_point.h"
#include "agent/layers/mpi/polls.h"
#include "agent/layers/mpi/requests.h"
#include "agent/layers/process/memory.h"
#include "agent/record/call_stacks.h"
#include "agent/record/failures.h"
#include "agent/runtime/allocate.h"
#include "agent/runtime/daemon_link.h"
#include "agent/runtime/symbols.h"

namespace uctrace::agent::mpi {
namespace {

// Appends to a fixed buffer, and cuts off what does not fit.
class Text {
 public:
  explicit Text(std::span<char> buffer) : buffer_(buffer) {}

  [[gnu::format(printf, 2, 3)]] void Add(const char* format, ...) {
    const size_t used = strlen(buffer_.data());
    va_list arguments;
    va_start(arguments, format);
    vsnprintf(buffer_.data() + used, buffer_.size() - used, format, arguments);
    va_end(arguments);
  }

 private:
  std::span<char> buffer_;
};

bool IsOneOf(std::string_view name, std::initializer_list<std::string_view> names) {
  return std::ranges::find(names, name) != names.end();
}

void AddCommName(Text& text, Word handle) {
  if (handle == library.comm_world) return text.Add("MPI_COMM_WORLD");
  if (handle == library.comm_self) return text.Add("MPI_COMM_SELF");
  if (handle == library.comm_null) return text.Add("MPI_COMM_NULL");
  if (const Comm* comm = FindComm(handle)) return text.Add("#%u", comm->row->comm);
  text.Add("0x%" PRIxPTR " (freed or invalid)", handle);
}

void AddDatatype(Text& text, Word handle) {
  if (handle == library.datatype_null) return text.Add("MPI_DATATYPE_NULL");
  if (const char* name = KnownTypeName(handle); *name != '\0') return text.Add("%s", name);
  if (const char* name = library.TypeName(handle)) return text.Add("%s", name);
  text.Add("0x%" PRIxPTR, handle);
}

// Only the first that is negative, which is how an overflow of `int` shows.
void AddNegativeElement(Text& text, const char*& separator, std::string_view name, Word array,
                        int32_t size, size_t width) {
  for (int32_t i = 0; i < size; ++i) {
    int64_t value = 0;
    if (process::TryCopy(&value, array + i * width, width) != width) return;
    if (width == sizeof(int32_t)) value = static_cast<int32_t>(value);
    if (value >= 0) continue;
    return text.Add("%s%.*s[%d]=%" PRId64, std::exchange(separator, ", "),
                    static_cast<int>(name.size()), name.data(), i, value);
  }
}

// How many counts and displacements a collective reads in this member.
int32_t LengthOfArrays(const Invocation& call) {
  const OpInfo& op = InfoOf(call.op);
  const Comm* on = op.kind == OpKind::kCollective ? CommOf(call) : nullptr;
  if (on == nullptr || on->is_inter() || op.Has(kTraitNeighbour)) return 0;
  const bool reads =
      !call.Has(Parameter::root) || PeerOf(on, call.Int(Parameter::root)) == segment.header().rank;
  return reads ? static_cast<int32_t>(on->members->size) : 0;
}

// Pointers are left out, but for buffers that are null or may have caused a fault. This must not
// call MPI, which holds its locks.
void DescribeArguments(Text text, Op op, const Word* arguments, bool with_buffers = false) {
  const Positions positions = PositionsOf(op);
  const int32_t length =
      LengthOfArrays({op, positions, nullptr, nullptr, nullptr, const_cast<Word*>(arguments)});
  const char* separator = "";
  ForEachParameter(InfoOf(op).parameters, [&](std::string_view name, int8_t position) {
    const Word word = arguments[position];
    const bool is_type =
        name.ends_with("type") && !IsOneOf(name, {"newtype", "lock_type", "split_type"});
    if (name.ends_with("counts") || name.ends_with("displs")) {
      return AddNegativeElement(text, separator, name, word, length, InfoOf(op).large ? 8 : 4);
    }
    const bool is_buffer = name.ends_with("buf") && (word == 0 || with_buffers);
    const bool is_int = IsOneOf(
        name, {"count",  "sendcount", "recvcount", "origin_count", "target_count", "dest",
               "source", "root",      "target",    "tag",          "sendtag",      "recvtag",
               "color",  "key",       "n",         "ndims",        "blocklength",  "stride",
               "amode",  "assert",    "errorcode"});
    if (!is_type && !is_buffer && !is_int && name != "comm" && name != "name") return;
    text.Add("%s%.*s=", std::exchange(separator, ", "), static_cast<int>(name.size()), name.data());
    if (is_type) return AddDatatype(text, library.Handle(word));
    if (name == "comm") return AddCommName(text, library.Handle(word));
    if (is_buffer && word != 0) return text.Add("0x%" PRIxPTR, word);
    if (!is_int) return text.Add("%s", word == 0 ? "NULL" : PointerOf<const char>(word));
    if (name == "source" && IntOf(word) == library.any_source) return text.Add("MPI_ANY_SOURCE");
    if (name.ends_with("tag") && IntOf(word) == library.any_tag) return text.Add("MPI_ANY_TAG");
    const bool is_large =
        InfoOf(op).large && (name.ends_with("count") || name == "blocklength" || name == "stride");
    text.Add("%" PRId64, is_large ? static_cast<int64_t>(word) : IntOf(word));
  });
}

// A wait fails because one of its requests did. Finds that one and its own error, where possible.
const Request* FindFailedRequest(Thread& thread, int& code) {
  const Awaited& awaited = StateOf(thread).awaited;
  const auto op = static_cast<Op>(thread.LastCall().op);
  const bool waits =
      (thread.row->sequence & abi::kThreadInside) != 0 && InfoOf(op).kind == OpKind::kWait;
  // Under the standard ABI, Open MPI fills them only after the error handler has run.
  const bool has_statuses = (library.HasOpenMpisAbi() || !library.is_open_mpi) &&
                            (op == Op::MPI_Waitall || op == Op::MPI_Testall) &&
                            awaited.statuses != 0;
  const bool in_status = library.ErrorClassOf(code) == library.error_in_status;
  const Request* only = nullptr;
  size_t candidates = 0;
  for (size_t i = 0; waits && i < awaited.count(); ++i) {
    const Request* request =
        FindRequest(thread, library.HandleAt(awaited.handles, i), awaited.serial);
    if (request == nullptr || !request->active()) continue;
    only = request;
    ++candidates;
    if (!has_statuses) continue;
    const int32_t error = library.StatusAt(awaited.statuses, i).error;
    const char* name = library.ErrorName(error);
    if (in_status ? name != nullptr && strcmp(name, "PENDING") != 0 : error == code) {
      code = error;
      return request;
    }
  }
  return candidates == 1 ? only : nullptr;
}

// Who has asked the library to run an error handler.
struct Raiser {
  const char* function = nullptr;
  const void* return_address = nullptr;
};

// `arguments` is null for an error outside the recorded calls, of which only `raiser` tells.
uint64_t Note(Thread& thread, const Word* arguments, const Raiser& raiser, int code) {
  abi::ErrorRow failure{};
  failure.layer = Layer::kMpi;
  if (arguments != nullptr) {
    failure.call = thread.LastCall();
    StateOf(thread).failed_call = failure.call.call;
    DescribeArguments(Text(failure.arguments), static_cast<Op>(failure.call.op), arguments);
    RecallAwaited(thread);
    const Request* request = FindFailedRequest(thread, code);
    StateOf(thread).failed_request = request != nullptr ? request->key() : 0;
    if (request != nullptr) {
      const abi::Record message = RecordOf(*request, 0);
      failure.call.bytes = message.bytes;
      failure.call.mpi = message.mpi;
    }
  } else {
    if (raiser.function != nullptr) Text(failure.arguments).Add("in %s", raiser.function);
  }
  if (raiser.return_address != nullptr) failure.stack = SiteOfStack(thread, raiser.return_address);
  if (arguments == nullptr) failure.call.site = failure.stack;
  failure.code = code;
  if (const char* name = library.ErrorName(code)) {
    Text(failure.name).Add("MPI_ERR_%s", name);
    const HeapBuffer<char> text(4096);
    if (int length = 0; text && segment.header().mpi_phase == MpiPhase::kRunning) {
      library.error_string(code, text.get(), &length);
      Text(failure.text).Add("%s", text.get());
    }
  } else {
    Text(failure.name).Add("MPI error %d", code);
  }
  return NoteFailure(failure);
}

// What the call's wrapper would have done on seeing the error, had the handler let it.
void TakeBackFailedCall(Thread& thread) {
  ThreadState& state = StateOf(thread);
  state.closed_position = thread.ring.used();
  if (kOps[thread.LastCall().op].kind != OpKind::kWait) return TakeBackMessages(thread);
  state.statuses.Abandon();  // The call goes on if the handler returns.
  if (state.failed_request != 0)
    AbandonRequest(thread, state.failed_request, state.awaited.serial, /*keep_persistent=*/true);
}

// The call that its handler's own calls have closed is about to return after all.
void MendClosedCall(Thread& thread, uint32_t number, int code) {
  const uint64_t back = thread.ring.used() - 1 - StateOf(thread).closed_position;
  if (back + abi::kMostUnpublished >= thread.ring.capacity()) return;
  abi::RingRecord& record = thread.ring.Recent(back);
  if (record.call != number || (record.flags & kFlagUnfinished) == 0) return;
  abi::AddMpiStatus(record, code);
  recorder::Store(record.flags, record.flags & ~kFlagUnfinished);
}

template <typename Forward>
int AroundHandler(const Raiser& raiser, int code, Forward forward) {
  Thread* thread = current_thread;
  if (thread == nullptr || !thread->knows_mpi || code == 0) return forward();
  const bool in_call = thread->IsInCall() && IsNested(*thread, &code) &&
                       kOps[thread->LastCall().op].layer == Layer::kMpi;
  const Word* arguments = PointerOf<const Word>(thread->frame);
  const uint64_t number = Note(*thread, in_call ? arguments : nullptr, raiser, code);
  const uint32_t call = thread->calls();
  if (const auto op = static_cast<Op>(thread->LastCall().op);
      in_call && InfoOf(op).kind == OpKind::kWait)
    CompleteSuccessesOfFailedWait(*thread, op, PointerOf<Word>(thread->frame));
  // The handler is the application's code: it may make calls of its own, throw or jump.
  const uint32_t sequence = thread->row->sequence;
  const uintptr_t frame = thread->frame;
  thread->MarkNotReady();
  thread->MarkOutside();
  if (in_call) thread->take_back = TakeBackFailedCall;
  const int result = forward();
  if (in_call) thread->take_back = nullptr;
  if (frame > Thread::kNotReady && thread->row->sequence == sequence) thread->frame = frame;
  if (in_call && thread->row->sequence != sequence) MendClosedCall(*thread, call, code);
  if (in_call) StateOf(*thread).failed_call = thread->LastCall().call;
  NoteFailureReturned(number);
  if (!in_call) RequestDump();
  return result;
}

}  // namespace

void DescribeCurrentCall(std::span<char> text) {
  const Thread* thread = current_thread;
  if (thread == nullptr || !thread->knows_mpi || !thread->IsInCall()) return;
  const auto op = static_cast<Op>(thread->LastCall().op);
  if (InfoOf(op).layer != Layer::kMpi || InfoOf(op).kind == OpKind::kLocal ||
      std::string_view(InfoOf(op).parameters).find("buf") == std::string_view::npos) {
    return;
  }
  DescribeArguments(Text(text), op, PointerOf<const Word>(thread->frame),
                    /*with_buffers=*/true);
}

int NoteErrorReturn(Thread& thread, Op op, const Word* arguments, int code) {
  const abi::Record last = thread.LastCall();
  // Another call is the last one if the error went through a handler that made it.
  if (last.op == IdOf(op) && StateOf(thread).failed_call != last.call) {
    NoteFailureReturned(Note(thread, arguments, {nullptr, __builtin_return_address(0)}, code));
  }
  RequestDump();
  return code;
}

UCTRACE_EXPORT int ompi_errhandler_invoke(void* handler, void* object, int type, int code,
                                          const char* function) {
  static constinit Next<decltype(ompi_errhandler_invoke)> next("ompi_errhandler_invoke");
  if (next.Get() == nullptr) return code;
  return AroundHandler({function, __builtin_return_address(0)}, library.CodeOfInternal(code),
                       [&] { return next.Get()(handler, object, type, code, function); });
}

#define UCTRACE_MPICH_ERROR_RETURN(name)                                      \
  UCTRACE_EXPORT int name(void* object, const char* function, int code) {     \
    static constinit Next<decltype(name)> next(#name);                        \
    if (next.Get() == nullptr) return code;                                   \
    return AroundHandler({function, __builtin_return_address(0)}, code,       \
                         [&] { return next.Get()(object, function, code); }); \
  }
UCTRACE_MPICH_ERROR_RETURN(MPIR_Err_return_comm)
UCTRACE_MPICH_ERROR_RETURN(MPIR_Err_return_win)

}  // namespace uctrace::agent::mpi
