// What the commands show of a job on several hosts, one of whose clocks is 5 s ahead.
#include <gmock/gmock.h>

#include <fstream>
#include <map>

#include "model/facts.h"
#include "tests/support/ask.h"
#include "tests/support/segment_builder.h"

namespace uctrace::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using testing::HasSubstr;
using testing::Not;

constexpr int64_t kAhead = 5'000'000'000;

// The ranks exchange one message each way. Each takes 10 us, and the last ends as they are dumped.
void PublishPingPong(const fs::path& work, const std::string& second_host, bool receives = true) {
  constexpr uint64_t kStart = SegmentBuilder::kSnapshotTicks - 40'000;
  for (const int32_t rank : {0, 1}) {
    SegmentBuilder segment(rank, 2);
    if (rank == 1) {
      segment.SetFact(fact::kHost, second_host);
      segment.header().start.realtime_ns += kAhead;
      segment.snapshot().taken.realtime_ns += kAhead;
    }
    segment.AddWorld();
    segment.AddThread();
    segment.Add(abi::Table::kChannels,
                abi::ChannelRow{.comm = kWorldComm, .peer = 1 - rank, .sends = 1}, 1);
    const uint64_t sent = kStart + (rank == 0 ? 0 : 20'000);
    const abi::Record send = segment.Call(segment.Site("MPI_Send", "a.c", 1), sent, 1 - rank, 0);
    abi::Record receive =
        segment.Call(segment.Site("MPI_Recv", "a.c", 2), kStart + 1000, 1 - rank, 0);
    receive.mpi.duration = rank == 0 ? 29'000 : 9000;
    segment.Append(send);
    if (receives) segment.Append(receive);
    segment.Publish(work);
  }
}

class MadeUpHosts : public IsolatedTest {};

TEST_F(MadeUpHosts, ShareOneTimeline) {
  PublishPingPong(work(), "far");
  const json answer = Ask({"events", work()});
  const json& far = answer.at("clocks").at("hosts").at(1);
  EXPECT_EQ(far.at("host"), "far");
  EXPECT_EQ(far.at("basis"), "measured");
  EXPECT_NEAR(far.at("offset_ns"), kAhead, 10);
  EXPECT_NEAR(far.at("error_ns"), 10'000, 20);
  const json& events = answer.at("events");
  ASSERT_EQ(events.size(), 4);
  EXPECT_NEAR(events[3].at("time_ns").get<int64_t>() - events[0].at("time_ns").get<int64_t>(),
              20'000, 10);
  EXPECT_EQ(Ask({"events", work(), "--since", "-0.025ms"}).at("events").size(), 1);
  const std::string text = Ctl({"events", work()}).out;
  EXPECT_THAT(text, HasSubstr("Times are by the clock of node0, to within 10.0 us on other hosts"));
  EXPECT_THAT(text, HasSubstr("The clock of far is 5.0 s ahead"));
}

TEST_F(MadeUpHosts, StateWhatIsAssumed) {
  PublishPingPong(work(), "far", /*receives=*/false);
  for (const char* command : {"events", "diagnose"}) {
    EXPECT_EQ(Ask({command, work()}).at("clocks").at("hosts").at(1).at("basis"), "assumed");
    EXPECT_THAT(Ctl({command, work()}).out, HasSubstr("does not bound the clock of far"));
  }
}

TEST_F(MadeUpHosts, AreNotMentionedIfThereIsOne) {
  PublishPingPong(work(), "node0");
  for (const char* command : {"events", "diagnose"}) {
    EXPECT_FALSE(Ask({command, work()}).contains("clocks"));
    EXPECT_THAT(Ctl({command, work()}).out, Not(HasSubstr("clock")));
  }
}

// Each rank gets a host name and a daemon of its own. The daemon's workers drop LD_PRELOAD, so the
// second host's clock is set in /etc/ld.so.preload.
constexpr char kOnOwnHost[] = R"(
  rank=${OMPI_COMM_WORLD_RANK:-$PMI_RANK}
  hostname "host$rank"
  if [ "$rank" = 1 ]; then mount -t overlay overlay -o "lowerdir=$0:/etc" /etc; fi
  UCTRACE_RUN_ID="host$rank" exec "$@")";

void ExpectSecondClockAhead(const json& answer) {
  const json& clocks = answer.at("clocks");
  EXPECT_EQ(clocks.at("contradiction_ns"), 0);
  ASSERT_EQ(clocks.at("hosts").size(), 3);
  for (const json& host : clocks.at("hosts")) {
    const int64_t truth = host.at("host") == "host1" ? kAhead : 0;
    EXPECT_NE(host.at("basis"), "assumed");
    EXPECT_LE(std::abs(host.at("offset_ns").get<int64_t>() - truth), host.at("error_ns")) << clocks;
  }
}

class RealHosts : public MpiTest {};

TEST_P(RealHosts, ShareOneTimelineAndKnowWhoDiedFirst) {
  const fs::path etc = scratch() / "etc";
  fs::create_directory(etc);
  std::ofstream(etc / "ld.so.preload") << UCTRACE_CLOCK_AHEAD "\n";
  const Outcome job = RunCommand(
      mpi().Launch(3, Concat({{"unshare", "--uts", "--mount", "sh", "-ec", kOnOwnHost, etc},
                              Recorded(work(), {mpi().Program("ring_then_crash")})})));
  ASSERT_TRUE(WaitUntil([&] {
    return EventDirectories(work(), "stackcore").size() + EventDirectories(work(), "exit").size() ==
           3;
  })) << job;
  const json diagnosis = Ask({"diagnose", work()});
  EXPECT_EQ(diagnosis.at("verdict"), "crash") << diagnosis;
  EXPECT_EQ(diagnosis.at("findings").at(0).at("ranks"), json({1}));
  ExpectSecondClockAhead(diagnosis);

  const json timeline = Ask({"events", work(), "--layer", "mpi"});
  ExpectSecondClockAhead(timeline);
  std::map<std::pair<int, int>, int64_t> sent;  // By sender and tag.
  std::map<std::pair<int, int>, int64_t> received;
  int64_t previous = 0;
  for (const json& event : timeline.at("events")) {
    const int64_t time = event.at("time_ns");
    EXPECT_GE(time, previous);
    previous = time;
    const std::string name = event.at("name");
    if (name == "MPI_Send" || name == "MPI_Isend" || name == "MPI_Sendrecv") {
      sent[{event.at("rank"), event.at("tag")}] = time;
    } else if (name == "MPI_Recv") {
      received[{event.at("peer_rank"), event.at("tag")}] =
          time + event.at("duration_ns").get<int64_t>();
    } else if (event.value("of", "") == "MPI_Irecv") {
      received[{event.at("peer_rank"), event.at("tag")}] = time;
    }
  }
  EXPECT_EQ(received.size(), 3 * 8);
  for (const auto& [message, time] : received) EXPECT_LT(sent.at(message), time);
}

INSTANTIATE_FOR_EACH_MPI(RealHosts);

}  // namespace
}  // namespace uctrace::test
