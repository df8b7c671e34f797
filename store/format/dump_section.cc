#include "store/format/dump_section.h"

#include <algorithm>
#include <climits>
#include <set>

#include "model/bounds.h"
#include "model/libraries.h"
#include "proto/stored.pb.h"
#include "store/format/hardware.h"

namespace uctrace::store {
namespace {

constexpr size_t kLargestKeptMessage = 64 << 10;

void Encode(const model::SourceLocation& location, stored::SourceLocation& out) {
  out.set_function(location.function);
  out.set_file(location.file);
  out.set_line(location.line);
}

void Encode(const model::Exception& exception, stored::Exception& out) {
  out.set_tid(exception.tid);
  out.set_type(exception.type);
  out.set_text(exception.text);
  Encode(exception.place, *out.mutable_place());
}

void Encode(const model::Output& output, stored::Output::Stream& out) {
  out.set_text(output.text);
  out.set_time(output.time);
  out.set_before_signal(output.before_signal);
}

void Encode(const model::Frame& frame, stored::Frame& out) {
  out.set_pc(frame.pc);
  out.set_is_return_address(frame.is_return_address);
  out.set_module(frame.module);
  for (const model::SourceLocation& source : frame.locations) Encode(source, *out.add_locations());
}

void Encode(const model::Stack& stack, stored::Stack& out) {
  out.set_tid(stack.tid);
  out.set_thread_name(stack.thread_name);
  for (const model::Frame& frame : stack.frames) Encode(frame, *out.add_frames());
  out.set_cut_short(stack.cut_short);
  out.set_blocked_on(stack.blocked_on);
  out.set_lock_holder(stack.lock_holder);
  if (stack.work_percent) out.set_work_percent(*stack.work_percent);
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

model::SourceLocation Decode(const stored::SourceLocation& in) {
  return {in.function(), in.file(), in.line()};
}

model::Output Decode(const stored::Output::Stream& in) {
  return {in.text(), BoundedNs(in.time()), std::min<size_t>(in.before_signal(), in.text().size())};
}

model::Frame Decode(const stored::Frame& in, int modules) {
  model::Frame frame{in.pc(), in.is_return_address(),
                     in.module() >= 0 && in.module() < modules ? in.module() : -1};
  std::vector<model::SourceLocation> locations;
  locations.reserve(in.locations_size());
  size_t hash = 0;
  for (const stored::SourceLocation& one : in.locations()) {
    locations.push_back(Decode(one));
    const std::hash<std::string> text;
    hash = ((hash * 31 + text(one.function())) * 31 + text(one.file())) * 31 + one.line();
  }
  frame.locations = model::SharedList<model::SourceLocation>::Interned(std::move(locations), hash);
  return frame;
}

model::Stack Decode(const stored::Stack& in, int modules) {
  model::Stack stack{in.tid(),       in.thread_name(), {},
                     in.cut_short(), in.blocked_on(),  in.lock_holder()};
  if (in.has_work_percent()) stack.work_percent = in.work_percent();
  stack.frames.reserve(in.frames_size());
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

model::Dump DecodeDump(const stored::Dump& in) {
  model::Dump dump{.time = BoundedNs(in.time()),
                   .pid = in.pid(),
                   .uid = in.uid(),
                   .stall_timeout = BoundedNs(in.stall_timeout()),
                   .last_progress = BoundedNs(in.last_progress()),
                   .stood_until = BoundedNs(in.stood_until()),
                   .stopped = in.stopped(),
                   .has_timer = in.has_timer(),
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
  for (const stored::Usage& usage : in.usage()) {
    dump.usage.push_back({BoundedNs(usage.time()), usage.resident(), BoundedNs(usage.cpu())});
  }
  dump.hardware = store::Decode(in.hardware());
  if (in.has_trace()) {
    const stored::Trace& trace = in.trace();
    dump.trace = {trace.bytes(), trace.records(), trace.missing(), trace.at_limit()};
  }
  return dump;
}

void ApplySites(const stored::Dump& in, std::vector<model::Site>& sites) {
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
    std::ranges::for_each(site.callers.Edit(), apply);
  }
}

model::Module Decode(const stored::Module& in) {
  return {in.path(), in.build_id(), in.bias(), in.start(), in.end()};
}

// That UCP was loaded is evidence by itself.
void AddUsedModules(const stored::Dump& in, model::Process& process) {
  std::vector<int32_t> indexes(in.modules_size(), -1);
  const auto add = [&](int32_t module) {
    if (indexes[module] < 0) {
      indexes[module] = static_cast<int32_t>(process.modules.size());
      process.modules.push_back(Decode(in.modules(module)));
    }
    return indexes[module];
  };
  const auto renumber = [&](model::Frame& frame) {
    if (frame.module >= 0) frame.module = add(frame.module);
  };
  for (model::Stack& stack : process.dump.stacks) std::ranges::for_each(stack.frames, renumber);
  for (model::Site& site : process.sites) {
    renumber(site.frame);
    std::ranges::for_each(site.callers.Edit(), renumber);
  }
  for (int32_t module = 0; module < in.modules_size(); ++module) {
    if (model::IsUcp(in.modules(module).path())) add(module);
  }
  process.modules.shrink_to_fit();
}

}  // namespace

std::string EncodeDumpSection(const model::Process& process) {
  const model::Dump& dump = process.dump;
  stored::Dump out;
  out.set_kind(static_cast<uint32_t>(dump.kind));
  out.set_reason(static_cast<uint32_t>(dump.reason));
  out.set_time(dump.time);
  out.set_pid(dump.pid);
  out.set_uid(dump.uid);
  if (dump.death) Encode(*dump.death, *out.mutable_death());
  if (dump.trace) Encode(*dump.trace, *out.mutable_trace());
  out.set_stall_timeout(dump.stall_timeout);
  out.set_last_progress(dump.last_progress);
  out.set_stood_until(dump.stood_until);
  out.set_stopped(dump.stopped);
  out.set_has_timer(dump.has_timer);
  for (const model::Usage& usage : dump.usage) {
    stored::Usage& added = *out.add_usage();
    added.set_time(usage.time);
    added.set_resident(usage.resident);
    added.set_cpu(usage.cpu);
  }
  // Only one that the segment lacks has no time.
  if (process.exception && process.exception->time == 0) {
    Encode(*process.exception, *out.mutable_exception());
  }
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

std::string EncodeOutput(const model::Process& process) {
  stored::Output output;
  if (!process.out.text.empty()) Encode(process.out, *output.mutable_out());
  if (!process.err.text.empty()) Encode(process.err, *output.mutable_err());
  return output.SerializeAsString();
}

Status ApplyOutput(const std::string& untrusted, model::Process& process) {
  stored::Output output;
  if (!output.ParseFromString(untrusted)) return Error{"corrupt: it cannot be parsed"};
  process.out = Decode(output.out());
  process.err = Decode(output.err());
  return Ok{};
}

Status ApplyDumpSection(std::string_view untrusted, model::Process& process, bool all_modules) {
  // A message keeps its memory for the next dump, which halves the allocations of loading a job.
  thread_local stored::Dump kept;
  stored::Dump large;
  stored::Dump& in = untrusted.size() <= kLargestKeptMessage ? kept : large;
  if (untrusted.size() > INT_MAX ||
      !in.ParseFromArray(untrusted.data(), static_cast<int>(untrusted.size()))) {
    return Error{"corrupt: its account of the dump cannot be parsed"};
  }
  process.dump = DecodeDump(in);
  if (process.dump.trace) process.losses.overwritten = process.dump.trace->missing;
  if (in.has_exception()) {
    const stored::Exception& found = in.exception();
    process.exception.Edit() = {.tid = found.tid(),
                                .type = found.type(),
                                .text = found.text(),
                                .place = Decode(found.place())};
  }
  ApplySites(in, process.sites);
  process.modules.clear();
  if (all_modules) {
    process.modules.reserve(in.modules_size());
    for (const stored::Module& module : in.modules()) process.modules.push_back(Decode(module));
  } else {
    AddUsedModules(in, process);
  }
  return Ok{};
}

}  // namespace uctrace::store
