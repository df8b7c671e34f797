#include "analysis/state/frames.h"

#include <algorithm>
#include <initializer_list>
#include <ranges>

#include "model/text.h"

namespace uctrace::analysis {
namespace {

using model::Frame;
using model::Process;
using Names = std::initializer_list<std::string_view>;

std::string_view PathOf(const Process& process, const Frame& frame) {
  const bool known = frame.module >= 0 && frame.module < std::ssize(process.modules);
  return known ? process.modules[frame.module].path : std::string_view();
}

// "libmpi" fits libmpi.so.40 and libmpi_mpifh.so, but not libmpiapp.so, nor a program.
bool IsLibrary(std::string_view path, Names stems) {
  const std::string_view name = path.substr(path.rfind('/') + 1);
  return name.find(".so") != std::string_view::npos &&
         std::ranges::any_of(stems, [&](std::string_view stem) {
           return name.starts_with(stem) && name.find_first_of("._-", stem.size()) == stem.size();
         });
}

bool IsMpi(std::string_view path) {
  return IsLibrary(
      path, {"libmpi",      "libmpich",    "libmpifort", "libmpichfort", "libmpicxx", "libmpichcxx",
             "libopen-pal", "libopen-rte", "libpmix",    "libpmi",       "libpmi2",   "libmca",
             "mca",         "libucp",      "libuct",     "libucs",       "libucm",    "libucc",
             "libhcoll",    "libfabric",   "libuctrace"});
}

bool IsRuntime(std::string_view path) {
  return IsMpi(path) || path.starts_with("[") ||
         IsLibrary(path, {"ld",          "linux-vdso",    "libc",         "libm",
                          "libdl",       "librt",         "libpthread",   "libgcc",
                          "libstdc++",   "libc++",        "libc++abi",    "libgfortran",
                          "libgomp",     "libomp",        "libiomp5",     "libasan",
                          "libubsan",    "libtsan",       "libevent",     "libhwloc",
                          "libibverbs",  "librdmacm",     "libcuda",      "libcudart",
                          "libopenblas", "libopenblas64", "libopenblasp", "libscipy"});
}

// Code of the standard library that was compiled into the application.
bool IsSystemHeader(std::string_view file) {
  return file.starts_with("/usr/include/") || file.starts_with("/usr/lib/gcc/") ||
         file.find("/include/c++/") != std::string_view::npos;
}

// A packaged program, such as LAMMPS or Python, does its work in libraries that are packaged too.
bool IsPackaged(std::string_view path) {
  return path.starts_with("/usr/lib") || path.starts_with("/lib") || path.starts_with("/usr/bin/");
}

std::string_view FunctionOf(const Frame& frame) {
  return frame.locations.empty() ? std::string_view() : frame.locations.back().function;
}

bool Mentions(const Frame& frame, Names words) {
  return std::ranges::any_of(words, [&](std::string_view word) {
    return FunctionOf(frame).find(word) != std::string_view::npos;
  });
}

std::optional<Place> OwnPlace(const Process& process, const Frame& frame) {
  const auto own = std::ranges::find_if(
      frame.locations, [](const auto& location) { return !IsSystemHeader(location.file); });
  if (own == frame.locations.end()) {
    if (!frame.locations.empty()) return std::nullopt;
    return Place{model::FrameText(process, frame)};
  }
  const Frame narrowed{frame.pc, frame.is_return_address, frame.module, {*own}};
  return Place{model::FrameText(process, narrowed), model::Printable(own->function)};
}

// The name that the program used, where glibc's debug information has one of its own.
std::string_view PublicName(std::string_view function) {
  for (const std::string_view prefix : {"__GI_", "__libc_", "___", "__"}) {
    if (function.starts_with(prefix) && !function.starts_with("__libc_start")) {
      function.remove_prefix(prefix.size());
    }
  }
  return function;
}

}  // namespace

std::optional<Place> ApplicationPlace(const Process& process, const model::Stack& stack) {
  std::optional<Place> packaged;
  std::optional<Place> stray;  // At an address in no module.
  std::string_view callee;
  for (const Frame& frame : stack.frames) {
    const std::string_view path = PathOf(process, frame);
    std::optional<Place> place = IsRuntime(path) ? std::nullopt : OwnPlace(process, frame);
    if (place) {
      place->callee = model::Printable(PublicName(callee));
      if (!path.empty() && !IsPackaged(path)) return place;
      std::optional<Place>& fallback = path.empty() ? stray : packaged;
      if (!fallback) fallback = place;
    }
    callee = FunctionOf(frame);
  }
  return packaged ? packaged : stray;
}

std::string PlaceText(const Place& place) {
  if (place.callee.empty()) return place.function.empty() ? "" : "in " + place.function;
  return "in " + place.callee + (place.function.empty() ? "" : ", called from " + place.function);
}

bool IsInsideMpi(const Process& process, const model::Stack& stack) {
  for (const Frame& frame : stack.frames) {
    if (IsMpi(PathOf(process, frame))) return true;
    if (!IsRuntime(PathOf(process, frame))) break;
  }
  return false;
}

bool IsAsleep(const model::Stack& stack) {
  constexpr size_t kDepth = 3;
  return std::ranges::any_of(stack.frames | std::views::take(kDepth), [](const Frame& frame) {
    return Mentions(frame, {"nanosleep", "usleep", "sched_yield", "__select", "__poll"}) ||
           FunctionOf(frame) == "select" || FunctionOf(frame) == "poll";
  });
}

bool IsJoining(const Process& process, const model::Stack& stack) {
  for (const Frame& frame : stack.frames) {
    const std::string_view path = PathOf(process, frame);
    if (!IsRuntime(path)) break;
    if (Mentions(frame, {"join"}) || IsLibrary(path, {"libgomp", "libomp", "libiomp5"}))
      return true;
  }
  return false;
}

const Process* StacksSince(const model::Job& job, ProcessIndex index, model::TimeNs since) {
  const Process& newest = job.processes[index];
  if (!newest.dump.death && !newest.dump.stacks.empty()) return &newest;
  if (index >= job.earlier.size()) return nullptr;
  const auto& earlier = job.earlier[index];
  return earlier && !earlier->dump.death && earlier->dump.time >= since ? &*earlier : nullptr;
}

const model::Stack* FindStack(const Process& process, int32_t tid) {
  const auto found = std::ranges::find(process.dump.stacks, tid, &model::Stack::tid);
  return found == process.dump.stacks.end() ? nullptr : &*found;
}

}  // namespace uctrace::analysis
