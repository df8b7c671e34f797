#include "analysis/state/operation.h"

#include <fmt/core.h>

#include "model/text.h"

namespace uctrace::analysis {
namespace {

std::string MessageText(const model::Process& process, const Operation& message) {
  const bool sized = message.kind != OpKind::kProbe && message.bytes != kUnknownBytes;
  return fmt::format("{}{} {}, {}{}", sized ? model::SizeText(message.bytes) + " " : "",
                     message.kind == OpKind::kSend ? "to" : "from", model::PeerText(message.peer),
                     model::TagText(message.tag),
                     message.comm == kWorldComm ? "" : ", on " + CommName(process, message.comm));
}

std::string CollectiveText(const model::Process& process, const Operation& call) {
  std::string text = call.number != 0 ? fmt::format("#{} ", call.number) : "";
  text += "on " + CommName(process, call.comm);
  if (call.bytes != kUnknownBytes && call.bytes != 0) text += ", " + model::SizeText(call.bytes);
  if (call.reduction != Reduction::kNone) text += fmt::format(", {}", model::Name(call.reduction));
  if (call.peer >= 0) text += fmt::format(", root {}", call.peer);
  return text;
}

}  // namespace

Operation OperationOf(const model::Process& process, const model::Event& call) {
  OpKind kind = process.op(call.op).kind;
  if (kind == OpKind::kSendReceive) kind = call.Has(kFlagPart) ? OpKind::kReceive : OpKind::kSend;
  return {.kind = kind,
          .op = call.op,
          .site = call.site,
          .reduction = call.reduction,
          .comm = call.comm,
          .peer = call.peer,
          .tag = call.tag,
          .bytes = call.bytes,
          .number = kind == OpKind::kCollective ? call.extra : 0,
          .time = call.time,
          .source = &call};
}

Operation OperationOf(const model::Process& process, const model::Request& request) {
  const OpKind kind = process.op(request.op).kind;
  return {.kind = kind == OpKind::kSendReceive ? OpKind::kReceive : kind,
          .op = request.op,
          .site = request.site,
          .progress = request.send_progress,
          .comm = request.comm,
          .peer = request.peer,
          .tag = request.tag,
          .bytes = request.bytes,
          .number = request.number,
          .time = request.time,
          .source = &request};
}

std::string OperationText(const model::Process& process, const Operation& operation) {
  switch (operation.kind) {
    case OpKind::kSend:
    case OpKind::kReceive:
    case OpKind::kProbe:
      return MessageText(process, operation);
    case OpKind::kCollective:
      return CollectiveText(process, operation);
    default:
      if (operation.comm == kNoComm) return "";
      return (operation.peer >= 0 ? model::PeerText(operation.peer) + ", on " : "on ") +
             CommName(process, operation.comm);
  }
}

}  // namespace uctrace::analysis
