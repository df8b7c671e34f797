// Writes each lane of the timeline to a location, one process at a time.
#include <algorithm>

#include "export/formats.h"
#include "export/otf2/mpi_records.h"
#include "export/otf2/names.h"
#include "export/otf2/placement.h"
#include "export/otf2/system_tree.h"
#include "export/slices.h"
#include "model/facts.h"
#include "model/text.h"

namespace uctrace::exports {
namespace otf2 {
namespace {

using model::TimeNs;
using enum Field;

constexpr uint64_t kTicksPerSecond = 1'000'000'000;
constexpr ptrdiff_t kMostMissingRanks = 1 << 17;

// What the records of OTF2 have no place for.
constexpr std::array kOfCalls = {kReduction, kMemory, kGpu, kCount, kStatus, kFlags};
constexpr std::array kOfInstants = {kPeerRank, kBytes,  kCall, kTransport, kDevice, kHandler,
                                    kDuration, kMemory, kGpu,  kCount,     kStatus, kFlags};
constexpr std::array kOfGaps = {kText, kCount};

class Writer : public Canvas {
 public:
  Writer(const model::Job& job, Archive& archive)
      : job_(job),
        links_(job),
        roster_(job),
        archive_(archive),
        names_(archive),
        tree_(job, roster_, archive),
        comms_(job, roster_, archive) {}

  void BeginProcess(ProcessIndex index, analysis::TimeSpan span) override {
    process_ = &job_.processes[index];
    describer_.emplace(job_, links_, index);
    group_ = tree_.AddProcess(index);
    if (tree_.IsRank(index)) records_.emplace(job_, index, comms_);
    lines_.clear();
    first_ = std::min(first_, std::max<TimeNs>(span.start, 0));
    const auto main = std::ranges::find(process_->threads, false, &model::Thread::helper);
    main_slot_.reset();
    if (main != process_->threads.end()) main_slot_ = main->slot;
    threads_.push_back({Location(archive_, group_), "Main thread"});
    const std::string program = model::Printable(process_->Fact(fact::kProgram));
    names_.DefineArtificial(program, OTF2_PARADIGM_MEASUREMENT_SYSTEM);
    threads_[0]
        .location.At(span.start)
        .Write(OTF2_EvtWriter_ProgramBegin, archive_.String(program), 0, nullptr);
  }

  void Enter(Lane lane, TimeNs time, const Item& item) override {
    Location& at = LocationFor(lane, time, item);
    at.WriteWith(AttributesOf(item, kOfCalls), OTF2_EvtWriter_Enter, RegionOf(item));
    ends_ += item.end != MessageEnd::kNone ? 1 : 0;
    if (records_ && item.IsCall()) records_->Begin(at, item, ClassOf(*item.op));
  }

  void Leave(Lane lane, TimeNs time, const Item& item) override {
    Location& at = LocationFor(lane, time, item);
    if (records_ && item.IsCall()) records_->End(at, item, ClassOf(*item.op));
    at.Write(OTF2_EvtWriter_Leave, RegionOf(item));
  }

  void Instant(Lane lane, TimeNs time, const Item& item) override {
    Location& at = LocationFor(lane, time, item);
    if (item.event.layer == Layer::kMpi) {
      WriteMpi(at, item);
    } else if (item.op->kind == OpKind::kPoint) {
      const OTF2_Type type = OTF2_TYPE_DOUBLE;
      const OTF2_MetricValue value = {.floating_point = model::ValueOf(item.event)};
      at.Write(OTF2_EvtWriter_Metric, names_.Metric(describer_->Title(item)), 1, &type, &value);
    } else if (item.op->kind == OpKind::kObjectRecord) {
      at.Write(OTF2_EvtWriter_ParameterString, names_.Parameter(describer_->Title(item)),
               archive_.PassingString(model::Printable(process_->texts[item.event.extra])));
    } else {
      const OTF2_RegionRef region = RegionOf(item);
      at.WriteWith(AttributesOf(item, kOfInstants), OTF2_EvtWriter_Enter, region);
      at.Write(OTF2_EvtWriter_Leave, region);
    }
  }

  void Gap(Lane lane, analysis::TimeSpan span, const model::Gap& gap) override {
    names_.DefineArtificial("MEASUREMENT OFF", OTF2_PARADIGM_USER);
    Location& at = LocationOf(lane).At(span.start);
    at.BeginGap(
        names_.Attributes(describer_->Describe(gap), kOfGaps, OTF2_UNDEFINED_SOURCE_CODE_LOCATION),
        span.end);
  }

  void EndProcess(TimeNs time) override {
    for (Thread& thread : threads_) thread.location.At(time);
    const std::optional<model::Death>& death = process_->dump.death;
    const int64_t status = death && death->exit_code ? *death->exit_code : OTF2_UNDEFINED_INT64;
    threads_[0].location.Write(OTF2_EvtWriter_ProgramEnd, status);
    for (Thread& thread : threads_) {
      tree_.AddLocation(thread.location.id(), thread.name, thread.location.Close());
    }
    threads_.clear();
    thread_of_slot_.clear();
    if (records_) placed_ += records_->placed();
    records_.reset();
    last_ = std::max(last_, time);
  }

  bool failed() const override { return archive_.failed(); }

  uint64_t unplaced() const { return ends_ - placed_; }

  void Finish() {
    first_ = std::min(first_, last_);
    archive_.Define(OTF2_GlobalDefWriter_WriteClockProperties, kTicksPerSecond, first_,
                    last_ - first_, first_);
    tree_.Define();
    comms_.Define();
  }

 private:
  struct Thread {
    Location location;
    std::string name;
  };

  Location& LocationOf(Lane lane) {
    if (!main_slot_ && lane.slot != 0) main_slot_ = lane.slot;
    if (lane.slot == main_slot_) return threads_[0].location;
    const auto [entry, fresh] = thread_of_slot_.try_emplace(lane.slot, threads_.size());
    if (fresh) {
      threads_.push_back({Location(archive_, SystemTree::LocationId(group_, entry->second)),
                          lane.slot == 0 ? "Annotations" : "Thread " + std::to_string(lane.tid)});
    }
    return threads_[entry->second].location;
  }

  // Tools expect no communication while the measurement is off.
  Location& LocationFor(Lane lane, TimeNs time, const Item& item) {
    Location& location = LocationOf(lane);
    if (item.event.layer != Layer::kApplication) location.EndGap(time);
    return location.At(time);
  }

  void WriteMpi(Location& at, const Item& item) {
    ends_ += item.end != MessageEnd::kNone ? 1 : 0;
    if (!records_) return;
    const CallClass& call = ClassOf(*item.op);
    if (item.event.Has(kFlagCompletion)) return records_->Complete(at, item, call);
    records_->Begin(at, item, call);
    records_->End(at, item, call);
  }

  const CallClass& ClassOf(const model::Op& op) {
    const auto [entry, fresh] = classes_.try_emplace(&op);
    if (fresh) entry->second = Classify(op);
    return entry->second;
  }

  OTF2_RegionRef RegionOf(const Item& item) {
    const Layer layer = item.event.layer;
    OTF2_RegionRole role = OTF2_REGION_ROLE_FUNCTION;
    if (layer == Layer::kApplication) role = OTF2_REGION_ROLE_CODE;
    if (layer == Layer::kMpi) role = ClassOf(*item.op).role;
    return names_.Region(describer_->Title(item), *item.op, role);
  }

  OTF2_AttributeList* AttributesOf(const Item& item, std::span<const Field> wanted) {
    const bool has_own_site = item.IsCall() || item.event.layer == Layer::kApplication;
    const model::SiteId site = has_own_site ? item.event.site : 0;
    const auto [line, fresh] = lines_.try_emplace(site);
    if (fresh) line->second = names_.SourceLine(process_->sites[site].frame);
    return names_.Attributes(describer_->Describe(item), wanted, line->second);
  }

  const model::Job& job_;
  const analysis::Links links_;
  const analysis::Roster roster_;
  Archive& archive_;
  Names names_;
  SystemTree tree_;
  Comms comms_;
  std::unordered_map<const model::Op*, CallClass> classes_;
  TimeNs first_ = std::numeric_limits<TimeNs>::max();
  TimeNs last_ = 0;
  uint64_t ends_ = 0;  // Of messages.
  uint64_t placed_ = 0;

  const model::Process* process_ = nullptr;
  OTF2_LocationGroupRef group_ = 0;
  std::optional<Describer> describer_;
  std::optional<MpiRecords> records_;  // Only for a rank.
  std::optional<uint16_t> main_slot_;
  std::vector<Thread> threads_;  // The main one first.
  std::map<uint16_t, size_t> thread_of_slot_;
  std::unordered_map<model::SiteId, OTF2_SourceCodeLocationRef> lines_;
};

}  // namespace
}  // namespace otf2

Result<Otf2Archive> WriteOtf2(const Input& input, const std::string& name) {
  if (input.job.world_size > std::ssize(input.job.processes) + otf2::kMostMissingRanks) {
    return Error{"the job has " + model::CountText(input.job.world_size, "rank") +
                 ", and too few of them have a dump: OTF2 needs files for each"};
  }
  auto place = otf2::Placement::Prepare(name);
  if (!place) return place.error();
  otf2::Archive archive(place->draft(), "job " + model::Printable(input.job.id),
                        input.job.world_size);
  otf2::Writer writer(input.job, archive);
  Tally tally = Draw(input, writer);
  tally.unplaced = writer.unplaced();
  writer.Finish();
  if (const Status closed = archive.Close(); !closed) {
    return Error{"cannot write " + place->anchor().string() + ": " + closed.error().message};
  }
  const Result<uint64_t> bytes = place->Publish();
  if (!bytes) return bytes.error();
  return Otf2Archive{std::move(tally), place->anchor(), *bytes};
}

}  // namespace uctrace::exports
