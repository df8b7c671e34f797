// From a segment's bytes to the model.
#include "recorder/reader.h"

#include <fcntl.h>
#include <gmock/gmock.h>
#include <sys/mman.h>

#include <csignal>

#include "model/facts.h"
#include "tests/support/check.h"
#include "tests/support/sample_rank.h"

namespace uctrace::test {
namespace {

using abi::Table;
using model::Process;
using recorder::Parts;
using testing::ElementsAre;
using testing::HasSubstr;

Result<recorder::Snapshot> SnapshotOf(const std::string& image, Parts parts) {
  const int fd = Check(memfd_create("segment", 0), "memfd_create");
  Check(write(fd, image.data(), image.size()), "write");
  Result<recorder::Snapshot> snapshot = recorder::TakeSnapshot(fd, parts);
  close(fd);
  return snapshot;
}

// A snapshot is taken by this machine's clocks, on which a made-up process did not run.
Process Read(SegmentBuilder& segment, Parts parts = Parts::kTablesAndRings) {
  Result<recorder::Snapshot> snapshot = SnapshotOf(segment.Image(), parts);
  if (!snapshot) throw std::runtime_error(snapshot.error().message);
  snapshot->taken = segment.snapshot().taken;
  return *recorder::Decode(*snapshot);
}

std::string Refusal(const std::string& image) {
  const Result<recorder::Snapshot> snapshot = SnapshotOf(image, Parts::kTablesAndRings);
  return snapshot ? "it was read" : snapshot.error().message;
}

std::vector<std::string> NamesOfEvents(const Process& process) {
  std::vector<std::string> names;
  names.reserve(process.events.size());
  for (const model::Event& event : process.events) names.push_back(process.op(event.op).name);
  return names;
}

TEST(Reader, DecodesEveryTable) {
  SegmentBuilder segment = SampleRank(1, 4);
  const Process process = Read(segment);
  EXPECT_EQ(process.rank, 1);
  EXPECT_EQ(process.world_size, 4);
  EXPECT_EQ(process.Fact(fact::kHost), "node0");
  EXPECT_EQ(process.modules.at(0).build_id, "deadbeef");
  EXPECT_EQ(process.sites.at(1).count, 3);
  EXPECT_EQ(process.sites.at(1).frame.module, 0);
  EXPECT_EQ(process.channels.at(2).tag, 3);
  EXPECT_THAT(process.comms.at(0).members, ElementsAre(model::RankRange{0, 1, 4}));
  EXPECT_EQ(process.comms.at(0).recent.at(0).signature.reduction, Reduction::kSum);
  EXPECT_EQ(process.collective_sites.at(0).longest, 90);
  EXPECT_EQ(process.handle_sites.at(0).created, 2);
  EXPECT_EQ(process.failures.at(0).name, "MPI_ERR_RANK");
  EXPECT_EQ(process.interfaces.at(process.uct_endpoints.at(1).interface).transport, "sysv");
  EXPECT_EQ(process.handlers.at(0).name, "ucp_eager_only_handler");
  EXPECT_EQ(process.traffic.at(0).bytes, 48);
  EXPECT_EQ(process.fault.value().signal, SIGSEGV);
  EXPECT_TRUE(process.threads.at(0).inside);
  EXPECT_EQ(process.requests.at(process.threads.at(0).awaited.at(0)).tag, 4);
  EXPECT_EQ(process.losses.malformed + process.losses.unsettled + process.losses.overwritten, 0);
}

TEST(Reader, PutsACallBeforeWhatItCausedAndAnUnfinishedOneLast) {
  SegmentBuilder segment = SampleRank();
  const Process process = Read(segment);
  std::vector<std::string> expected;
  for (int send = 0; send < 3; ++send) {
    expected.insert(expected.end(), {"MPI_Send", "ucp_tag_send_nbx", "uct_ep_am_short"});
  }
  expected.emplace_back("MPI_Wait");
  EXPECT_EQ(NamesOfEvents(process), expected);
  EXPECT_TRUE(process.events.back().Has(kFlagUnfinished));
  EXPECT_EQ(process.events.back().duration, SegmentBuilder::kSnapshotTicks - 8000);
}

TEST(Reader, ShowsACallOnceIfItsWriterDiedBetweenTheRingAndTheThreadsRow) {
  SegmentBuilder segment;
  const abi::Record call = segment.Call(segment.Site("MPI_Barrier", "a.c", 1), 100);
  segment.AddThread({.sequence = abi::kThreadInside, .call = call});
  segment.Append(call);
  EXPECT_THAT(NamesOfEvents(Read(segment)), ElementsAre("MPI_Barrier"));
}

TEST(Reader, CountsWhatAWrappedRingLostAlsoWithoutReadingIt) {
  SegmentBuilder segment;
  const uint32_t site = segment.Site("MPI_Send", "a.c", 1);
  segment.AddThread();
  for (int tag = 0; tag < 2500; ++tag) segment.Append(segment.Call(site, 1 + tag, 0, tag));
  const Process whole = Read(segment);
  ASSERT_EQ(whole.events.size(), 1021);
  EXPECT_EQ(whole.events.front().tag, 2500 - 1021);
  EXPECT_EQ(whole.events.back().tag, 2499);
  EXPECT_EQ(whole.losses.overwritten, 2500 - 1021);

  const Process tables = Read(segment, Parts::kTables);
  EXPECT_TRUE(tables.events.empty());
  EXPECT_EQ(tables.threads.at(0).records, 2500);
  EXPECT_EQ(tables.losses.overwritten, whole.losses.overwritten);
}

TEST(Reader, GivesRecordsToTheThreadThatHadTheSlotThen) {
  SegmentBuilder segment;
  const uint32_t site = segment.Site("MPI_Send", "a.c", 1);
  segment.AddThread({.tid = 22});
  abi::Record change{.time = 2, .op = segment.Op("thread_change")};
  change.mpi.extra = 11;
  for (const abi::Record& record : {segment.Call(site, 1), change, segment.Call(site, 3)}) {
    segment.Append(record);
  }
  const Process process = Read(segment);
  ASSERT_EQ(process.events.size(), 2);
  EXPECT_EQ(process.events[0].tid, 11);
  EXPECT_EQ(process.events[1].tid, 22);
}

TEST(Reader, SumsTheChannelsOfSeveralThreads) {
  SegmentBuilder segment(0, 2);
  segment.Add(Table::kChannels, abi::ChannelRow{kWorldComm, 1, 7, 0, 2, 20}, 1);
  segment.Add(Table::kChannels, abi::ChannelRow{kWorldComm, 1, 7, 0, 3, 30}, 2);
  const Process process = Read(segment);
  ASSERT_EQ(process.channels.size(), 1);
  EXPECT_EQ(process.channels[0].sends, 5);
  EXPECT_EQ(process.channels[0].sent_bytes, 50);
  EXPECT_TRUE(process.channels[0].several_threads);
}

TEST(Reader, LeavesOutAndCountsRowsThatWereChanging) {
  SegmentBuilder segment;
  segment.AddWorld({.sequence = 1});
  segment.AddThread({.sequence = abi::kThreadWriting,
                     .call = segment.Call(segment.Site("MPI_Recv", "a.c", 1), 1)});
  const Process process = Read(segment);
  EXPECT_TRUE(process.comms.empty());
  EXPECT_EQ(process.losses.unsettled, 1);
  EXPECT_TRUE(process.threads.at(0).busy);
  EXPECT_FALSE(process.threads.at(0).call);
}

TEST(Reader, ConvertsCyclesAtTheRateBetweenTheStartAndTheSnapshot) {
  constexpr uint64_t kDay = uint64_t{86400} * 1'000'000'000;
  SegmentBuilder segment;
  segment.header().clock = abi::Clock::kCycles;
  segment.header().start = {5000, 70, SegmentBuilder::kStartTime};
  segment.snapshot().taken = {5000 + 3 * 30 * kDay, 70 + 30 * kDay,
                              SegmentBuilder::kStartTime + 30 * kDay};
  abi::Record call = segment.Call(segment.Site("MPI_Send", "a.c", 1), 5000 + 3 * kDay);
  call.mpi.duration = 300;
  segment.AddThread();
  segment.Append(call);
  const model::Event event = Read(segment).events.at(0);
  EXPECT_EQ(event.time, SegmentBuilder::kStartTime + kDay);
  EXPECT_EQ(event.duration, 100);
}

TEST(Reader, TakesShorterAndLongerRowsAndSkipsUnknownTables) {
  struct Older {
    uint32_t comm, peer, tag, flags;
    uint64_t sends;
  };
  struct Newer {
    abi::ChannelRow row;
    uint64_t more = ~uint64_t{0};
  };
  SegmentBuilder segment(0, 2);
  segment.header().preamble.minor = 9;
  segment.Add(Table{1000}, Newer{});
  for (uint32_t tag : {0, 1}) segment.Add(Table::kChannels, Older{kWorldComm, 1, tag, 0, 5});
  for (int32_t tag : {2, 3}) segment.Add(Table::kChannels, Newer{{kWorldComm, 1, tag, 0, 5, 40}});
  const Process process = Read(segment);
  ASSERT_EQ(process.channels.size(), 4);
  for (const model::Channel& channel : process.channels) {
    EXPECT_EQ(channel.sends, 5);
    EXPECT_EQ(channel.sent_bytes, channel.tag < 2 ? 0 : 40);
  }
  EXPECT_EQ(process.losses.malformed, 0);
}

TEST(Reader, GivesAnUnwinderTheWindowOfTheStack) {
  const auto snapshot = SnapshotOf(SampleRank().Image(), Parts::kTables);
  const recorder::FaultContext context = recorder::DecodeFaultContext(*snapshot).value();
  EXPECT_EQ(std::string(reinterpret_cast<const char*>(context.stack.data()), context.stack.size()),
            kSampleStackBytes);
  EXPECT_THAT(context.maps, HasSubstr("/opt/app/bin/app"));
}

TEST(Reader, NamesTheCauseWhenItRefusesASegment) {
  SegmentBuilder segment = SampleRank();
  EXPECT_THAT(Refusal(""), HasSubstr("too short"));
  EXPECT_THAT(Refusal(std::string(4096, 'x')), HasSubstr("not a uctrace segment"));
  EXPECT_THAT(Refusal(segment.Image().substr(0, 5000)), HasSubstr("truncated: it has 5000 of"));
  segment.header().preamble.major = 3;
  EXPECT_THAT(Refusal(segment.Image()), HasSubstr("format 3 needs a newer uctrace"));
}

TEST(Reader, RefusesAPipeWithoutWaitingForIt) {
  int ends[2];
  Check(pipe(ends), "pipe");
  EXPECT_THAT(recorder::TakeSnapshot(ends[0], Parts::kTables).error().message,
              HasSubstr("not a file on tmpfs"));
  for (const int end : ends) close(end);
}

TEST(Reader, DoesNotCopyOneLongStringForEachRowThatNamesIt) {
  SegmentBuilder segment;
  const uint32_t text = segment.String(std::string(1 << 20, 'x'));
  for (int row = 0; row < 1000; ++row) segment.Add(Table::kHandlers, abi::HandlerRow{1, text});
  const Process process = Read(segment);
  size_t bytes = 0;
  for (const model::Handler& handler : process.handlers) bytes += handler.name.size();
  EXPECT_LT(bytes, 32 << 20);
  EXPECT_GT(process.losses.malformed, 0);
}

TEST(Reader, SurvivesSeededDamage) {
  const std::string image = SampleRank().Image();
  const uint64_t memory = PeakMemoryBytes();
  int refused = 0;
  int flawed = 0;
  for (uint64_t seed = 0; seed < 5000; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    const auto snapshot = SnapshotOf(Mutated(image, random), static_cast<Parts>(seed % 4 != 0));
    const Result<Process> process = snapshot ? recorder::Decode(*snapshot) : snapshot.error();
    refused += !process;
    if (!process) continue;
    ASSERT_NO_THROW(Inspect(*process));
    recorder::DecodeFaultContext(*snapshot);
    flawed += process->losses.malformed > 0;
  }
  EXPECT_GT(refused, 100);
  EXPECT_GT(flawed, 500);
  EXPECT_LT(PeakMemoryBytes() - memory, 512 << 20);
}

}  // namespace
}  // namespace uctrace::test
