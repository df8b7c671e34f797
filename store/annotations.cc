#include "store/annotations.h"

#include <google/protobuf/arena.h>

#include <algorithm>
#include <climits>
#include <set>

#include "model/bounds.h"
#include "proto/stored.pb.h"
#include "store/hardware.h"

namespace uctrace::store {
namespace {

void Encode(const model::Frame& frame, stored::Frame& out) {
  out.set_pc(frame.pc);
  out.set_is_return_address(frame.is_return_address);
  out.set_module(frame.module);
  for (const model::SourceLocation& location : frame.locations) {
    stored::SourceLocation& added = *out.add_locations();
    added.set_function(location.function);
    added.set_file(location.file);
    added.set_line(location.line);
  }
}

void Encode(const model::Stack& stack, stored::Stack& out) {
  out.set_tid(stack.tid);
  out.set_thread_name(stack.thread_name);
  for (const model::Frame& frame : stack.frames) Encode(frame, *out.add_frames());
  out.set_cut_short(stack.cut_short);
}

void Encode(const model::Death& death, stored::Death& out) {
  if (death.exit_code) out.set_exit_code(*death.exit_code);
  if (death.signal) out.set_signal(*death.signal);
  out.set_time(death.time);
  out.set_order(death.order);
  out.set_out_of_memory(death.out_of_memory);
}

void Encode(const model::Module& module, stored::Module& out) {
  out.set_path(module.path);
  out.set_build_id(module.build_id);
  out.set_bias(module.bias);
  out.set_start(module.start);
  out.set_end(module.end);
}

void Encode(const model::TraceSummary& trace, stored::Trace& out) {
  out.set_bytes(trace.bytes);
  out.set_records(trace.records);
  out.set_missing(trace.missing);
  out.set_at_limit(trace.at_limit);
}

model::Frame Decode(const stored::Frame& in, int modules) {
  model::Frame frame{in.pc(), in.is_return_address(),
                     in.module() >= 0 && in.module() < modules ? in.module() : -1};
  for (const stored::SourceLocation& location : in.locations()) {
    frame.locations.push_back({location.function(), location.file(), location.line()});
  }
  return frame;
}

model::Stack Decode(const stored::Stack& in, int modules) {
  model::Stack stack{in.tid(), in.thread_name(), {}, in.cut_short()};
  for (const stored::Frame& frame : in.frames()) stack.frames.push_back(Decode(frame, modules));
  return stack;
}

model::Death Decode(const stored::Death& in) {
  model::Death death{
      .time = BoundedNs(in.time()), .order = in.order(), .out_of_memory = in.out_of_memory()};
  if (in.has_exit_code()) death.exit_code = in.exit_code();
  if (in.has_signal()) death.signal = in.signal();
  return death;
}

model::Dump DecodeDump(const stored::Annotations& in) {
  model::Dump dump{.time = BoundedNs(in.time()),
                   .pid = in.pid(),
                   .uid = in.uid(),
                   .stall_timeout = BoundedNs(in.stall_timeout()),
                   .last_progress = BoundedNs(in.last_progress()),
                   .notes = {in.notes().begin(), in.notes().end()}};
  if (in.kind() <= static_cast<uint32_t>(model::DumpKind::kExit)) {
    dump.kind = static_cast<model::DumpKind>(in.kind());
  }
  if (in.reason() <= static_cast<uint32_t>(model::DumpReason::kApplication)) {
    dump.reason = static_cast<model::DumpReason>(in.reason());
  }
  if (in.has_death()) dump.death = Decode(in.death());
  for (const stored::Stack& stack : in.stacks()) {
    dump.stacks.push_back(Decode(stack, in.modules_size()));
  }
  dump.hardware = store::Decode(in.hardware());
  if (in.has_trace()) {
    const stored::Trace& trace = in.trace();
    dump.trace = {trace.bytes(), trace.records(), trace.missing(), trace.at_limit()};
  }
  return dump;
}

void ApplySites(const stored::Annotations& in, std::vector<model::Site>& sites) {
  std::vector<const stored::Frame*> frames(in.sites().pointer_begin(), in.sites().pointer_end());
  std::ranges::sort(frames, {}, &stored::Frame::pc);
  const auto apply = [&](model::Frame& frame) {
    const auto found = std::ranges::lower_bound(frames, frame.pc, {}, &stored::Frame::pc);
    if (frame.pc != 0 && found != frames.end() && (*found)->pc() == frame.pc) {
      frame = Decode(**found, in.modules_size());
    } else {
      frame.module = -1;
    }
  };
  for (model::Site& site : sites) {
    apply(site.frame);
    std::ranges::for_each(site.callers, apply);
  }
}

}  // namespace

std::string EncodeAnnotations(const model::Process& process) {
  const model::Dump& dump = process.dump;
  stored::Annotations out;
  out.set_kind(static_cast<uint32_t>(dump.kind));
  out.set_reason(static_cast<uint32_t>(dump.reason));
  out.set_time(dump.time);
  out.set_pid(dump.pid);
  out.set_uid(dump.uid);
  if (dump.death) Encode(*dump.death, *out.mutable_death());
  if (dump.trace) Encode(*dump.trace, *out.mutable_trace());
  out.set_stall_timeout(dump.stall_timeout);
  out.set_last_progress(dump.last_progress);
  for (const model::Stack& stack : dump.stacks) Encode(stack, *out.add_stacks());
  for (const std::string& note : dump.notes) out.add_notes(note);
  store::Encode(dump.hardware, *out.mutable_hardware());
  for (const model::Module& module : process.modules) Encode(module, *out.add_modules());
  std::set<uint64_t> seen = {0};
  const auto add = [&](const model::Frame& frame) {
    if (seen.insert(frame.pc).second) Encode(frame, *out.add_sites());
  };
  for (const model::Site& site : process.sites) {
    add(site.frame);
    std::ranges::for_each(site.callers, add);
  }
  return out.SerializeAsString();
}

Status ApplyAnnotations(std::string_view untrusted, model::Process& process) {
  google::protobuf::Arena arena;  // Else its many small blocks fragment the heap of a large job.
  stored::Annotations& in = *google::protobuf::Arena::CreateMessage<stored::Annotations>(&arena);
  if (untrusted.size() > INT_MAX ||
      !in.ParseFromArray(untrusted.data(), static_cast<int>(untrusted.size()))) {
    return Error{"corrupt: its account of the dump cannot be parsed"};
  }
  process.dump = DecodeDump(in);
  if (process.dump.trace) process.losses.overwritten = process.dump.trace->missing;
  process.modules.clear();
  process.modules.reserve(in.modules_size());
  for (stored::Module& module : *in.mutable_modules()) {
    process.modules.push_back({std::move(*module.mutable_path()),
                               std::move(*module.mutable_build_id()), module.bias(), module.start(),
                               module.end()});
  }
  ApplySites(in, process.sites);
  return Ok{};
}

}  // namespace uctrace::store
