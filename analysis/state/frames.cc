#include "analysis/state/frames.h"

#include <algorithm>
#include <cctype>
#include <ranges>

#include "model/libraries.h"
#include "model/text.h"

namespace uctrace::analysis {
namespace {

using model::Frame;
using model::Owner;
using model::Process;
using Names = std::initializer_list<std::string_view>;

constexpr size_t kMostNeighbours = 8;

std::string_view PathOf(const Process& process, const Frame& frame) {
  const bool known = frame.module >= 0 && frame.module < std::ssize(process.modules);
  return known ? process.modules[frame.module].path : std::string_view();
}

bool IsScript(const Frame& frame) { return frame.pc == 0 && !frame.locations.empty(); }

// None for an address in no module.
std::optional<Owner> OwnerOf(const Process& process, const Frame& frame) {
  if (IsScript(frame)) {
    return model::IsPythonLibrary(frame.locations[0].file) ? Owner::kLibrary : Owner::kUser;
  }
  const std::string_view path = PathOf(process, frame);
  return path.empty() ? std::nullopt : std::optional(model::OwnerOfModule(path));
}

bool IsBeneathApplication(std::optional<Owner> owner) { return owner && *owner <= Owner::kRuntime; }

// Code of the standard library that was compiled into the application.
bool IsSystemHeader(std::string_view file) {
  return file.starts_with("/usr/include/") || file.starts_with("/usr/lib/gcc/") ||
         file.find("/include/c++/") != std::string_view::npos;
}

// The compiler writes it, to call the main program.
bool IsFortransMain(const model::SourceLocation& source) {
  const std::string_view ending = std::string_view(source.file).substr(source.file.rfind('.') + 1);
  return source.function == "main" && (ending.starts_with('f') || ending.starts_with('F'));
}

std::string_view FunctionOf(const Frame& frame) {
  return frame.locations.empty() ? std::string_view() : frame.locations.back().function;
}

bool Mentions(std::string_view text, Names words) {
  return std::ranges::any_of(words, [&](auto word) { return text.find(word) != text.npos; });
}

// The name that the program used, where the debug information of glibc or the agent has another.
std::string_view PublicName(std::string_view function) {
  for (const std::string_view prefix : {"Interposed_", "__GI_", "__libc_", "_IO_", "___", "__"}) {
    if (function.starts_with(prefix)) function.remove_prefix(prefix.size());
  }
  return function;
}

bool IsErrorRoutine(std::string_view function) {
  std::string words = "_";  // "gmx::dieNow" becomes "_gmx__die_now_".
  for (const char c : model::ShortName(function)) {
    if (std::isupper(c & 0xff) != 0 && std::islower(words.back() & 0xff) != 0) words += '_';
    words += std::isalpha(c & 0xff) != 0 ? c : '_';
  }
  std::ranges::transform(words, words.begin(), [](char c) { return std::tolower(c & 0xff); });
  return Mentions(words + "_", {"error", "abort_", "fatal", "panic", "xerbla", "_assert", "_err_",
                                "_exit_", "_die_", "_fail_", "_quit_", "_stop_", "_bail", "_throw",
                                "_terminate_", "_give_up_", "_giveup_"});
}

// One function of a frame: it may have others inlined.
struct Step {
  const Frame* frame;
  const model::SourceLocation* source;  // Null if the frame is not resolved.
  std::optional<Owner> owner;

  std::string_view function() const { return source ? source->function : std::string_view(); }
  bool IsNamed() const { return source && (!source->function.empty() || source->line != 0); }
};

// Up to where libc called the program.
std::vector<Step> StepsOf(const Process& process, std::span<const Frame> frames) {
  std::vector<Step> steps;
  for (const Frame& frame : frames) {
    if (FunctionOf(frame).starts_with("__libc_start") || FunctionOf(frame) == "_start") break;
    const std::optional<Owner> owner = OwnerOf(process, frame);
    if (frame.locations.empty()) steps.push_back({&frame, nullptr, owner});
    for (const model::SourceLocation& source : frame.locations) {
      const bool foreign =
          owner > Owner::kLibrary &&
          (IsSystemHeader(source.file) ||
           (!steps.empty() && steps.back().owner == owner && IsFortransMain(source)));
      steps.push_back({&frame, &source, foreign ? Owner::kRuntime : owner});
    }
  }
  return steps;
}

Caller CallerOf(const Process& process, const Step& step) {
  Frame narrowed{step.frame->pc, step.frame->is_return_address, step.frame->module};
  if (step.source != nullptr) narrowed.locations = {*step.source};
  return {model::ShortName(step.function()), model::FrameText(process, narrowed)};
}

std::optional<size_t> ChooseStep(const std::vector<Step>& steps, ErrorRoutines routines) {
  const auto first = [&](const auto& fits) -> std::optional<size_t> {
    const auto found = std::ranges::find_if(steps, fits);
    return found == steps.end() ? std::nullopt : std::optional<size_t>(found - steps.begin());
  };
  const auto tells = [&](const Step& step) {
    return step.IsNamed() &&
           (routines == ErrorRoutines::kCount || !IsErrorRoutine(step.function()));
  };
  for (const Owner owner : {Owner::kUser, Owner::kPackaged, Owner::kLibrary}) {
    const auto own = first([&](const Step& step) { return step.owner == owner; });
    if (!own) continue;
    if (const auto named = first([&](auto& step) { return step.owner == owner && tells(step); })) {
      return named;
    }
    if (steps[*own].IsNamed()) return own;
    for (size_t inner = *own; inner-- > 0;) {  // The program is stripped, and its library is not.
      if (steps[inner].owner >= Owner::kLibrary && tells(steps[inner])) return inner;
    }
    return own;
  }
  return first([](const Step& step) { return !step.owner; });
}

}  // namespace

std::optional<CodeLocation> ApplicationPlace(const Process& process, std::span<const Frame> frames,
                                             ErrorRoutines routines) {
  const std::vector<Step> steps = StepsOf(process, frames);
  const std::optional<size_t> chosen = ChooseStep(steps, routines);
  if (!chosen) return std::nullopt;
  const Caller own = CallerOf(process, steps[*chosen]);
  CodeLocation place{own.site, own.function};
  // What an interpreter calls on its behalf means nothing to a script's author.
  if (*chosen > 0 && (!IsScript(*steps[*chosen].frame) || IsScript(*steps[*chosen - 1].frame))) {
    place.callee = model::ShortName(PublicName(steps[*chosen - 1].function()));
  }
  for (size_t i = 0; i < steps.size(); ++i) {
    std::vector<Caller>& side = i < *chosen ? place.callees : place.callers;
    const bool all_library = i > *chosen && steps[*chosen].owner == Owner::kLibrary;
    if (i == *chosen || all_library || IsBeneathApplication(steps[i].owner)) continue;
    // An address is of use only where nothing has a name.
    const bool tells =
        steps[i].IsNamed() || (i < *chosen && steps[i].owner == steps[*chosen].owner);
    if (tells && side.size() < kMostNeighbours) side.push_back(CallerOf(process, steps[i]));
  }
  return place;
}

std::optional<CodeLocation> PlaceOfSite(const Process& process, model::SiteId site,
                                        ErrorRoutines routines) {
  if (site == 0) return std::nullopt;
  std::vector<Frame> frames = {process.sites[site].frame};
  std::ranges::copy(process.sites[site].callers, std::back_inserter(frames));
  return ApplicationPlace(process, frames, routines);
}

std::string PlaceText(const CodeLocation& place) {
  if (place.callee.empty()) return place.function.empty() ? "" : "in " + place.function;
  return "in " + place.callee + (place.function.empty() ? "" : ", called from " + place.function);
}

bool IsOfApplication(const Process& process, const model::Stack& stack) {
  return std::ranges::any_of(stack.frames, [&](const Frame& frame) {
    const std::optional<Owner> owner = OwnerOf(process, frame);
    return !owner || owner > Owner::kLibrary || model::IsInterpreter(PathOf(process, frame));
  });
}

bool IsInsideMpi(const Process& process, const model::Stack& stack) {
  const auto first = std::ranges::find_if(
      stack.frames, [&](const Frame& frame) { return OwnerOf(process, frame) != Owner::kRuntime; });
  return first != stack.frames.end() && OwnerOf(process, *first) == Owner::kMpi;
}

bool IsAsleep(const model::Stack& stack) {
  constexpr size_t kDepth = 3;
  return std::ranges::any_of(stack.frames | std::views::take(kDepth), [](const Frame& frame) {
    return Mentions(FunctionOf(frame),
                    {"nanosleep", "usleep", "sched_yield", "__select", "__poll"}) ||
           FunctionOf(frame) == "select" || FunctionOf(frame) == "poll";
  });
}

bool IsJoining(const Process& process, const model::Stack& stack) {
  for (const Frame& frame : stack.frames) {
    if (!IsBeneathApplication(OwnerOf(process, frame))) break;
    if (Mentions(FunctionOf(frame), {"join"}) ||
        model::IsLibrary(PathOf(process, frame), {"libgomp", "libomp", "libiomp5"})) {
      return true;
    }
  }
  return false;
}

bool IsInRuntimeFunction(const Process& process, std::span<const Frame> frames, Names names) {
  for (const Frame& frame : frames) {
    if (!IsBeneathApplication(OwnerOf(process, frame))) break;
    for (const model::SourceLocation& source : frame.locations) {
      if (std::ranges::count(names, model::ShortName(PublicName(source.function))) != 0)
        return true;
    }
  }
  return false;
}

std::string MpiFunctionIn(const Process& process, std::span<const Frame> frames) {
  std::string found;
  for (const Frame& frame : frames) {
    if (!IsBeneathApplication(OwnerOf(process, frame))) break;
    // A binding has many names, such as pmpi_comm_rank_, ompi_comm_rank_f and MPI_COMM_RANK.
    std::string name(FunctionOf(frame));
    std::ranges::transform(name, name.begin(), [](char c) { return std::tolower(c & 0xff); });
    const size_t prefix = name.find("mpi_");
    if (OwnerOf(process, frame) != Owner::kMpi || prefix > 1 || name.size() < prefix + 5) continue;
    name.erase(name.find_last_not_of('_') + 1).erase(0, prefix + 4);
    for (const std::string_view suffix : {"_f", "_f08", "_f08ts"}) {
      if (name.ends_with(suffix)) name.erase(name.rfind(suffix));
    }
    if (name.empty()) continue;
    name[0] = static_cast<char>(std::toupper(name[0] & 0xff));
    found = model::Printable("MPI_" + name);
  }
  return found;
}

const Process* StacksSince(const model::Job& job, ProcessIndex index, model::TimeNs since) {
  const Process& newest = job.processes[index];
  if (!newest.dump.death && !newest.dump.stacks.empty()) return &newest;
  if (index >= job.earlier.size()) return nullptr;
  const auto& earlier = job.earlier[index];
  return earlier && !earlier->dump.death && earlier->dump.time >= since ? &*earlier : nullptr;
}

const Process* AnyStacksSince(const model::Job& job, ProcessIndex index, model::TimeNs since) {
  if (const Process* source = StacksSince(job, index, since)) return source;
  const Process& newest = job.processes[index];
  return newest.fault && newest.fault->time >= since && !newest.dump.stacks.empty() ? &newest
                                                                                    : nullptr;
}

const model::Stack* FindStack(const Process& process, int32_t tid) {
  const auto found = std::ranges::find(process.dump.stacks, tid, &model::Stack::tid);
  return found == process.dump.stacks.end() ? nullptr : &*found;
}

std::span<const Frame> FramesOfEnd(const Process& process) {
  if (process.dump.death && !process.dump.stacks.empty()) return process.dump.stacks[0].frames;
  if (process.exit_site != 0) return process.sites[process.exit_site].callers;
  const model::Stack* stack = process.fault ? FindStack(process, process.fault->tid) : nullptr;
  if (stack == nullptr) return {};
  const auto interrupted = std::ranges::find(stack->frames, process.fault->pc, &Frame::pc);
  return {interrupted, stack->frames.end()};
}

}  // namespace uctrace::analysis
