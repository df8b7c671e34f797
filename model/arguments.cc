#include <algorithm>

#include "model/annotations.h"
#include "model/facts.h"
#include "model/gpu_text.h"
#include "model/mpi_abi.h"
#include "model/text.h"

namespace uctrace::model {
namespace {

// Phrases, joined by commas.
class Line {
 public:
  void Add(std::string_view phrase) {
    if (!text_.empty() && !phrase.empty()) text_ += ", ";
    text_ += phrase;
  }
  void AddIf(bool condition, std::string_view phrase) {
    if (condition) Add(phrase);
  }
  std::string Take() { return std::move(text_); }

 private:
  std::string text_;
};

std::string Transfer(const Event& event, std::string_view direction, bool sized = true) {
  std::string text = sized && event.bytes != kUnknownBytes ? SizeText(event.bytes) : "";
  if (event.peer == kNoPeer) return text;
  if (!text.empty()) text += ' ';
  return text.append(direction).append(" ").append(PeerText(event.peer));
}

void AddMessage(const Event& event, std::string_view direction, bool sized, Line& line) {
  line.Add(Transfer(event, direction, sized));
  if (event.tag != kNoTag) line.Add(TagText(event.tag));
  line.AddIf(event.Has(kFlagAnySource) && event.peer != kAnyPeer, "posted for any rank");
  line.AddIf(event.Has(kFlagAnyTag) && event.tag != kAnyTag, "posted for any tag");
}

void AddCollective(const Event& event, Line& line) {
  if (event.bytes != kUnknownBytes && event.bytes != 0) line.Add(SizeText(event.bytes));
  line.Add(Name(event.reduction));
  if (event.peer != kNoPeer) line.Add("root " + PeerText(event.peer));
  if (event.extra != 0) line.Add("collective #" + std::to_string(event.extra));
}

void AddMpiArguments(const Op& op, const Event& event, Line& line) {
  const bool in_vain = event.Has(kFlagPollRun);
  switch (op.kind) {
    case OpKind::kSend:
      return AddMessage(event, "to", true, line);
    case OpKind::kReceive:
      return AddMessage(event, "from", true, line);
    case OpKind::kSendReceive:
      return AddMessage(event, event.Has(kFlagPart) || event.Has(kFlagCompletion) ? "from" : "to",
                        true, line);
    case OpKind::kProbe:
      return AddMessage(event, "from", !in_vain && !event.Has(kFlagUnfinished), line);
    case OpKind::kCollective:
      return AddCollective(event, line);
    case OpKind::kWait:
    case OpKind::kStart:
      return line.AddIf(!in_vain, CountText(event.extra, "request"));
    case OpKind::kAbort:
      return line.Add("code " + std::to_string(static_cast<int32_t>(event.extra)));
    case OpKind::kPut:
    case OpKind::kAtomic:
    case OpKind::kFileIo:
      line.Add(Transfer(event, "to"));
      return line.Add(Name(event.reduction));
    case OpKind::kGet:
      return line.Add(Transfer(event, "from"));
    default:
      return line.AddIf(event.peer != kNoPeer, PeerText(event.peer));
  }
}

std::string MpiErrorText(const Process& process, int32_t code) {
  for (const Failure& failure : process.failures) {
    if (failure.layer == Layer::kMpi && failure.code == code && !failure.name.empty()) {
      return Printable(failure.name);
    }
  }
  const auto* abi = std::ranges::find(kMpiAbiNames, process.Fact(fact::kMpiAbi));
  if (abi != kMpiAbiNames.end()) {
    const bool is_open_mpi =
        abi == kMpiAbiNames.begin() || process.Fact(fact::kMpiVersion).starts_with("Open MPI");
    const MpiErrorClass* known = FindMpiErrorClass(static_cast<MpiAbi>(abi - kMpiAbiNames.begin()),
                                                   MpiErrorClassOf(code, is_open_mpi));
    if (known != nullptr) return std::string("MPI_ERR_") + known->name;
  }
  return "MPI error " + std::to_string(code);
}

void AddDuration(const Event& event, Line& line) {
  if (event.Has(kFlagPollRun)) {
    line.Add(CountText(event.extra, "fruitless poll"));
  } else if (event.Has(kFlagUnfinished)) {
    line.Add(event.duration > 0 ? "not returned after " + DurationText(event.duration)
                                : "not returned");
  } else if ((event.flags & (kFlagUntimed | kFlagCompletion | kFlagPart)) == 0) {
    line.Add("took " + DurationText(event.duration));
  }
}

void AddMpi(const Process& process, const Event& event, Line& line) {
  AddMpiArguments(process.op(event.op), event, line);
  if (event.comm != kNoComm) line.Add("on " + CommName(process, event.comm));
  if (event.status != 0) line.Add("failed with " + MpiErrorText(process, event.status));
  AddDuration(event, line);
}

void AddOtherLayer(const Event& event, Line& line) {
  line.AddIf(event.bytes != 0 && event.bytes != kUnknownBytes, SizeText(event.bytes));
  line.AddIf(event.peer != kNoPeer, "with " + PeerText(event.peer));
  line.AddIf(event.status != 0, "status " + std::to_string(event.status));
  AddDuration(event, line);
}

void AddUcxArguments(const Process& process, const Event& event, Line& line) {
  const OpKind kind = process.op(event.op).kind;
  const bool tagged = kind == OpKind::kSend || kind == OpKind::kReceive || kind == OpKind::kProbe;
  const bool remote = kind == OpKind::kPut || kind == OpKind::kGet || kind == OpKind::kAtomic;
  const bool moves_data = kind == OpKind::kActiveMessage || remote || tagged;
  line.AddIf(moves_data && event.bytes != kUnknownBytes, SizeText(event.bytes));
  if (tagged) line.Add("tag " + HexText(event.address));
  if (tagged && kind != OpKind::kSend && event.layer == Layer::kUcp && event.extra != 0 &&
      event.extra != ~uint64_t{0} && !event.Has(kFlagPollRun)) {
    line.Add("mask " + HexText(event.extra));
  }
  if (remote) line.Add("address " + HexText(event.address));
  if (remote && event.key != 0) line.Add("key " + HexText(event.key));
  if (kind == OpKind::kActiveMessage) {
    const std::string name = event.layer == Layer::kUct ? HandlerName(process, event.key) : "";
    line.Add("id " + std::to_string(event.key) + (name.empty() ? "" : " (" + name + ")"));
  }
}

void AddUcx(const Process& process, const Event& event, Line& line) {
  AddUcxArguments(process, event, line);
  if (event.endpoint != 0) line.Add("endpoint " + std::to_string(event.endpoint));
  if (event.layer == Layer::kUct) {
    const Interface& path = process.interfaces[process.uct_endpoints[event.endpoint].interface];
    if (!path.transport.empty()) line.Add("over " + Printable(path.transport + "/" + path.device));
  }
  if (event.status < 0) line.Add("failed with " + UcsStatusName(event.status));
  line.AddIf(event.Has(kFlagInProgress) && !event.Has(kFlagCompletion), "in progress");
  line.AddIf(event.Has(kFlagLater), "from progress");
  line.AddIf(event.Has(kFlagOriginUnknown), "cause unknown");
  line.AddIf(event.Has(kFlagPollRun), CountText(event.extra, "fruitless poll"));
  line.AddIf(event.Has(kFlagUnfinished), "not returned");
}

}  // namespace

std::string ArgumentsText(const Process& process, const Event& event) {
  if (event.layer == Layer::kApplication) return AnnotationText(process, event);
  Line line;
  if (event.Has(kFlagCompletion)) {
    line.Add(event.Has(kFlagReleased) ? "freed in flight" : "completed");
  }
  if (event.layer == Layer::kMpi) AddMpi(process, event, line);
  if (IsUcx(event.layer)) AddUcx(process, event, line);
  if (IsOtherLayer(event.layer)) AddOtherLayer(event, line);
  if (event.memory != MemoryKind::kHost)
    line.Add(MemoryText(event.memory, &process.gpus[event.gpu]));
  line.AddIf(event.Has(kFlagCancelled), "cancelled");
  return line.Take();
}

}  // namespace uctrace::model
