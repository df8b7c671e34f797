// The orders of events and the sizes of jobs that no real run gives at will.
#include <gmock/gmock.h>
#include <sys/resource.h>

#include <random>

#include "export/formats.h"
#include "tests/analysis/made_up_job.h"
#include "tests/export/readers.h"
#include "tests/support/files.h"

namespace uctrace::test {
namespace {

using model::Event;
using testing::ElementsAre;
using testing::HasSubstr;

class ScopedLimit {
 public:
  ScopedLimit(int resource, rlim_t most) : resource_(resource) {
    getrlimit(resource, &before_);
    const rlimit lower = {most, before_.rlim_max};
    Require(setrlimit(resource, &lower) == 0, "the limit can be set");
  }
  ~ScopedLimit() { setrlimit(resource_, &before_); }

 private:
  int resource_;
  rlimit before_{};
};

// Every process has the same events. Times count from the job's start, and it ends at 1000.
class MadeUp : public testing::Test, public analysis::EventSource {
 protected:
  MadeUp() { Resize(1); }

  void Resize(int32_t ranks) {
    job_ = FinishedJob(ranks, 1000);
    auto ops = std::make_shared<model::OpTable>(*job_.processes[0].ops);
    region_ = ops->size();
    ops->push_back({"region", Layer::kApplication, OpKind::kRegion});
    scope_.processes.clear();
    for (model::Process& process : job_.processes) {
      process.ops = ops;
      process.labels = {"", "a", "b", "c"};
      process.dump.pid = 7;  // As on different hosts.
      scope_.processes.push_back(process.rank);
    }
  }

  Event& Add(std::string_view op, int64_t time, int64_t duration, uint64_t position,
             uint16_t flags = 0) {
    const model::OpId id = op == "region" ? region_ : OpNamed(op);
    return events_.emplace_back(Event{.time = kJobStart + time,
                                      .duration = duration,
                                      .position = position,
                                      .tid = 7,
                                      .op = id,
                                      .flags = flags,
                                      .thread = 1,
                                      .layer = job_.processes[0].op(id).layer});
  }

  void Region(char label, int64_t time, uint16_t flags = 0) {
    Add("region", time, 0, 0, flags).key = label - 'a' + 1;
  }

  Event& Message(Event& event, int32_t peer = 0) {
    event.comm = kWorldComm;
    event.peer = peer;
    event.tag = 1;
    return event;
  }

  exports::Input Input() {
    return {.job = job_, .source = *this, .scope = scope_, .gaps_ahead = [this](auto) {
              return gaps_;
            }};
  }

  std::string Write(decltype(exports::WriteCsv) write) {
    auto file = os::OutputFile::Open(folder_ / "file");
    write(Input(), *file);
    Require(static_cast<bool>(file->Finish()), "the file is written");
    return ReadFile(folder_ / "file");
  }

  // "a/MPI_Send 10+5"
  std::vector<std::string> Slices() {
    std::vector<std::string> texts;
    for (const Timeline::Slice& slice : ReadPerfetto(Write(exports::WritePerfetto)).slices) {
      if (slice.arguments.at("category") == "process") continue;
      texts.push_back(slice.path + " " + std::to_string(slice.time) + "+" +
                      std::to_string(slice.duration));
    }
    return texts;
  }

  Result<exports::Otf2Archive> WriteOtf2() {
    return exports::WriteOtf2(Input(), folder_ / "job.otf2");
  }

  void Read(analysis::ProcessIndex /*process*/, const Take& take) override { take(events_, gaps_); }
  uint64_t Size(analysis::ProcessIndex /*process*/) const override { return events_.size(); }
  bool IsWhole(analysis::ProcessIndex /*process*/) const override { return gaps_.empty(); }

  ScratchDirectory folder_;
  model::Job job_;
  model::OpId region_ = 0;
  exports::Scope scope_;
  std::vector<Event> events_;
  std::vector<model::Gap> gaps_;
};

TEST_F(MadeUp, RegionsThatOverlapAreSplit) {
  Region('c', 5, kFlagCompletion);
  Region('a', 10);
  Region('b', 20);
  Region('a', 30, kFlagCompletion);
  Add("MPI_Barrier", 40, 20, 0);
  Region('b', 50, kFlagCompletion);
  Region('c', 55);
  EXPECT_THAT(Slices(),
              ElementsAre("end of c 5+0", "a 10+20", "a/b 20+10", "b 30+30", "b/MPI_Barrier 40+20",
                          "b/MPI_Barrier/c 55+5", "b/c 60+0", "c 60+940"));
}

TEST_F(MadeUp, CompletionsLieInTheCallThatSawThem) {
  Add("MPI_Wait", 10, 9, 1);
  Add("MPI_Isend", 20, 0, 0, kFlagCompletion);  // A nanosecond late, by rounding.
  Add("MPI_Test", 30, 20, 2, kFlagPollRun);
  Add("MPI_Iprobe", 31, 30, 3, kFlagPollRun);
  Add("MPI_Irecv", 90, 0, 4, kFlagCompletion);
  Add("MPI_Test", 90, 0, 5, kFlagUntimed);
  Add("MPI_Recv", 100, 5000, 6, kFlagUnfinished);
  EXPECT_THAT(Slices(), ElementsAre("MPI_Wait 10+10", "MPI_Wait/end of MPI_Isend 20+0",
                                    "MPI_Test 30+20", "MPI_Iprobe 50+30", "MPI_Test 90+0",
                                    "MPI_Test/end of MPI_Irecv 90+0", "MPI_Recv 100+900"));
}

TEST_F(MadeUp, AWindowCutsWhatReachesIntoIt) {
  Region('a', 10);
  Region('b', 20);
  Region('b', 30, kFlagCompletion);
  Message(Add("MPI_Send", 90, 20, 0));
  Message(Add("MPI_Recv", 190, 20, 1));
  Region('a', 300, kFlagCompletion);
  scope_.since = kJobStart + 100;
  scope_.until = kJobStart + 200;
  EXPECT_THAT(Slices(), ElementsAre("a 100+100", "a/MPI_Send 100+10", "a/MPI_Recv 190+10"));
  const Otf2 trace = ReadOtf2(WriteOtf2()->anchor);
  EXPECT_EQ(trace.sent.size() + trace.received.size(), 0);
}

TEST_F(MadeUp, AWindowLeavesOutARegionThatAnotherThreadEndedBefore) {
  Region('a', 5);
  Add("MPI_Barrier", 10, 200, 0).thread = 2;
  Region('a', 20, kFlagCompletion);
  scope_.since = kJobStart + 100;
  EXPECT_THAT(Slices(), ElementsAre("MPI_Barrier 100+110"));
}

TEST_F(MadeUp, AGapLiesWhereItWasThoughOtherEventsGoOn) {
  Region('a', 10);
  Add("MPI_Barrier", 20, 100, 9);  // It was written after the first gap.
  Region('b', 200);
  Region('b', 210, kFlagCompletion);
  gaps_ = {{model::GapCause::kOutrun, 1, 2, 5, kJobStart + 30, kJobStart + 110},
           {model::GapCause::kOutrun, 1, 10, 5, kJobStart + 150, kJobStart + 300},
           {model::GapCause::kOutrun, 0, 3, 5, kJobStart + 400, kJobStart + 500}};
  EXPECT_THAT(Slices(), ElementsAre("a 10+390", "a/MPI_Barrier 20+100", "not kept 30+80",
                                    "not kept 150+150", "a/b 200+10", "not kept 400+100"));
}

TEST_F(MadeUp, AnyEventsAndGapsGiveValidFiles) {
  constexpr std::array kOps = {"region",    "region",       "MPI_Barrier",    "MPI_Test",
                               "MPI_Isend", "MPI_Sendrecv", "uct_ep_am_short"};
  std::mt19937 random(7);
  for (int64_t time = 0, position = 0; time < 1200; time += random() % 2, ++position) {
    const std::string_view op = kOps[random() % kOps.size()];
    uint16_t flags = op == "region" && random() % 2 == 0 ? kFlagCompletion : 0;
    if (op == "MPI_Test") flags = kFlagPollRun;
    if (op == "MPI_Barrier" && random() % 2 == 0) flags = kFlagUnfinished;
    Event& event = Message(Add(op, time - random() % 3, random() % 9, position, flags));
    event.key = 1 + random() % 3;
    event.thread = 1 + random() % 3;
  }
  for (uint16_t i = 0; i < 8; ++i) {
    const model::TimeNs start = kJobStart + static_cast<int64_t>(random() % 50);
    gaps_.push_back(
        {model::GapCause::kOutrun, static_cast<uint16_t>(i % 4), 0, 5, start, start + 30});
  }
  EXPECT_GE(Slices().size(), events_.size() / 2);
  const auto archive = WriteOtf2();
  EXPECT_EQ(ReadOtf2(archive->anchor).sent.size(), archive->tally.sends);
  EXPECT_EQ(ReadCsv(Write(exports::WriteCsv)).size(), events_.size() + gaps_.size());
}

TEST_F(MadeUp, MessagesOnAForgottenCommunicatorKeepTheirRanks) {
  Resize(2);
  job_.processes[0].comms.push_back({.comm = 3, .identity = 33, .members = {{1, -1, 2}}});
  Message(Add("MPI_Send", 10, 5, 0), 1).comm = 3;
  Message(Add("MPI_Send", 20, 5, 1), kUnknownPeer);
  const auto archive = WriteOtf2();
  const Otf2 trace = ReadOtf2(archive->anchor);
  EXPECT_THAT(trace.sent, ElementsAre(test::Message(0, 1, 1, 0), test::Message(1, 1, 1, 0)));
  EXPECT_THAT(trace.records.at(0), testing::Contains(HasSubstr("unknown communicators")));
  EXPECT_EQ(archive->tally.unplaced, 2);
}

TEST_F(MadeUp, TheGpuOfAMessageIsInEveryFormat) {
  job_.processes[0].gpus.push_back({.uuid = "GPU-8f6e"});
  Event& send = Message(Add("MPI_Send", 10, 5, 0));
  send.memory = MemoryKind::kDevice;
  send.gpu = 1;
  const auto has_both = testing::IsSupersetOf(Row{{"memory", "device"}, {"gpu", "GPU-8f6e"}});
  EXPECT_THAT(ReadCsv(Write(exports::WriteCsv)).at(0), has_both);
  EXPECT_THAT(ReadPerfetto(Write(exports::WritePerfetto)).slices.at(0).arguments, has_both);
  EXPECT_THAT(ReadOtf2(WriteOtf2()->anchor).records.at(0).at(1),
              testing::AllOf(HasSubstr("\"device\""), HasSubstr("\"GPU-8f6e\"")));
}

TEST_F(MadeUp, ManyRanksNeedFewDescriptors) {
  Resize(1024);
  Message(Add("MPI_Send", 10, 5, 0), 1023);
  {
    const ScopedLimit descriptors(RLIMIT_NOFILE, 32);
    const auto archive = WriteOtf2();
    ASSERT_TRUE(archive) << archive.error().message;
  }
  EXPECT_TRUE(std::filesystem::exists(folder_ / "job/1023.evt"));
  EXPECT_EQ(ReadPerfetto(Write(exports::WritePerfetto)).processes.size(), 1024);
}

// libotf2 writes 4 MiB at a time, and is fragile once one of those writes has failed.
TEST_F(MadeUp, AWriteThatFailsHalfwayLeavesNothing) {
  Message(Add("MPI_Send", 10, 5, 0)).bytes = uint64_t{1} << 60;
  events_.resize(250'000, Event(events_[0]));
  const ScopedLimit size(RLIMIT_FSIZE, 1 << 20);
  const auto archive = WriteOtf2();
  ASSERT_FALSE(archive);
  EXPECT_THAT(archive.error().message, HasSubstr("too large"));
  EXPECT_TRUE(std::filesystem::is_empty(folder_.path()));
}

}  // namespace
}  // namespace uctrace::test
