#include "daemon/gpu/inquiry.h"

#include <fmt/core.h>

#include "config/variables.h"
#include "model/gpu_match.h"
#include "model/text.h"

namespace uctrace::daemon {
namespace {

using namespace std::chrono_literals;
using Known = NvmlProcess::Gpu;

// So that a Task fits into its packet.
constexpr size_t kMostSubjects = 16;
constexpr size_t kMostOccupants = 8;
constexpr size_t kLongestText = 96;
// Figures that are older when a dump asks are not shown as those of its moment.
constexpr auto kFreshness = 1s;
// What a helper usually takes to start. A longer gap in listening is worth a word.
constexpr model::DurationNs kUsualStart = 1'000'000'000;

const Known* FindKnown(const NvmlProcess& helper, const model::Gpu& used) {
  const auto found = std::ranges::find_if(
      helper.gpus(), [&](const Known& gpu) { return model::IsSameGpu(used, gpu.state); });
  return found == helper.gpus().end() ? nullptr : &*found;
}

bool IsAnonymous(const Known& gpu) { return gpu.state.uuid.empty() && gpu.state.pci.empty(); }

void Add(std::string& trouble, const std::string& more) {
  if (!more.empty()) trouble += (trouble.empty() ? "" : "; ") + more;
}

}  // namespace

GpuInquiry::GpuInquiry(const model::Process& outline, model::TimeNs heed_from,
                       std::optional<model::DurationNs> timeout)
    : start_time_(outline.start_time), heed_from_(heed_from), timeout_(timeout) {
  for (const model::Gpu& gpu : model::UsedGpus(outline)) {
    if (subjects_.size() == kMostSubjects) break;
    subjects_.push_back({{gpu.uuid.substr(0, kLongestText), gpu.pci.substr(0, kLongestText),
                          gpu.name.substr(0, kLongestText)}});
  }
}

bool GpuInquiry::HasAnswered(const Known& gpu) const {
  return gpu.news.survey_finished && SteadyTime(gpu.news.survey_steady) >= asked_;
}

void GpuInquiry::Update(const NvmlProcess& helper) {
  for (Subject& subject : subjects_) {
    const Known* gpu = FindKnown(helper, subject.gpu);
    if (gpu != nullptr && HasAnswered(*gpu)) subject.answer = *gpu;
  }
}

// None if there is nothing to wait for.
std::optional<os::Clock::time_point> GpuInquiry::AwaitedSince(const Subject& subject,
                                                              const NvmlProcess& helper) const {
  if (subject.answer || !helper.failure().empty()) return std::nullopt;
  const os::Clock::time_point asked = std::min(asked_, helper.silent_since().value_or(asked_));
  if (!helper.has_counted()) return asked;
  const Known* match = FindKnown(helper, subject.gpu);
  std::optional<os::Clock::time_point> since;
  for (const Known& gpu : helper.gpus()) {
    // One that has not yet said who it is may be the one.
    if (match != nullptr ? &gpu != match : !IsAnonymous(gpu) || HasAnswered(gpu)) continue;
    const os::Clock::time_point own =
        gpu.news.call.empty() ? asked : std::min(asked, SteadyTime(gpu.news.call_steady));
    since = std::max(since.value_or(own), own);
  }
  return since;
}

os::Clock::time_point GpuInquiry::Deadline(const NvmlProcess& helper) const {
  os::Clock::time_point deadline;
  for (const Subject& subject : subjects_) {
    const auto since = timeout_ ? AwaitedSince(subject, helper) : std::nullopt;
    if (since) deadline = std::max(deadline, *since + std::chrono::nanoseconds(*timeout_));
  }
  return deadline;
}

std::string GpuInquiry::WhyUnanswered(const NvmlProcess& helper, const Known* gpu) const {
  if (!helper.failure().empty()) return helper.failure();
  if (!timeout_) return "";
  const os::Clock::time_point now = os::Clock::now();
  const auto age = [&](os::Clock::time_point time) {
    return model::DurationText(std::chrono::nanoseconds(now - time).count());
  };
  std::string why = "NVML has not answered for " + age(helper.silent_since().value_or(asked_));
  if (gpu != nullptr && !gpu->news.call.empty()) {
    why = fmt::format("{} has not returned for {}", model::Printable(gpu->news.call),
                      age(SteadyTime(gpu->news.call_steady)));
  } else if (helper.socket() < 0) {
    why = "NVML was not asked, since the last process that called it cannot be ended";
  }
  return fmt::format("{} ({} is {} ms)", why, config::kDeviceFlushTimeoutVariable,
                     *timeout_ / 1'000'000);
}

model::GpuState GpuInquiry::OfUsed(const NvmlProcess& helper, const Known& gpu) const {
  const bool fresh = SteadyTime(gpu.news.survey_steady) + kFreshness >= asked_;
  model::GpuState state = fresh ? gpu.state : IdentityOf(gpu.state);
  state.errors = gpu.state.errors;
  if (!HasAnswered(gpu)) Add(state.trouble, WhyUnanswered(helper, &gpu));
  const model::TimeNs since = gpu.news.listening_since;
  if (!gpu.news.deafness.empty()) {
    Add(state.trouble, "Xid errors may be missing: " + model::Printable(gpu.news.deafness));
  } else if (since == 0) {
    Add(state.trouble, "Xid errors may be missing: nothing listened yet");
  } else if (since > heed_from_ + kUsualStart || since > asked_time_) {
    Add(state.trouble,
        "Xid errors may be missing: nothing listened before " + model::TimeText(since));
  }
  return state;
}

model::GpuState GpuInquiry::OfUnlisted(const NvmlProcess& helper, const model::Gpu& used) const {
  model::GpuState state{.uuid = used.uuid, .pci = used.pci, .name = used.name};
  if (!helper.has_counted()) {
    state.trouble = WhyUnanswered(helper, nullptr);
    return state;
  }
  state.trouble = "NVML does not name it";
  for (size_t index = 0; index < helper.gpus().size(); ++index) {
    const Known& gpu = helper.gpus()[index];
    if (!IsAnonymous(gpu)) continue;
    const std::string why = HasAnswered(gpu) ? gpu.state.trouble : WhyUnanswered(helper, &gpu);
    if (!why.empty()) Add(state.trouble, fmt::format("for its GPU {}, {}", index, why));
  }
  return state;
}

model::GpuState GpuInquiry::OfUnused(const Known& gpu) const {
  model::GpuState state = IdentityOf(gpu.state);
  if (gpu.news.processes_time < start_time_) return state;
  state.processes = gpu.occupied >= start_time_ ? gpu.occupants : std::vector<model::GpuProcess>();
  state.processes->resize(std::min(state.processes->size(), kMostOccupants));
  return state;
}

std::vector<model::GpuState> GpuInquiry::Conclude(const NvmlProcess& helper) const {
  std::vector<model::GpuState> states;
  if (subjects_.empty()) return states;
  for (const Known& gpu : helper.gpus()) {
    if (IsAnonymous(gpu)) continue;
    const auto used = std::ranges::find_if(
        subjects_, [&](const Subject& each) { return model::IsSameGpu(each.gpu, gpu.state); });
    states.push_back(used == subjects_.end() ? OfUnused(gpu)
                                             : OfUsed(helper, used->answer.value_or(gpu)));
  }
  for (const Subject& subject : subjects_) {
    if (FindKnown(helper, subject.gpu) == nullptr)
      states.push_back(OfUnlisted(helper, subject.gpu));
  }
  return states;
}

}  // namespace uctrace::daemon
