// A job keeps its agent when uctrace is upgraded beneath it, and must keep its verdict.
#include <csignal>
#include <cstring>

#include "recorder/clock.h"
#include "store/store.h"
#include "tests/daemon/fixture.h"
#include "tests/support/ask.h"

namespace uctrace::test {
namespace {

using testing::HasSubstr;

// The segments are those of tests/fixtures/deadlock.c.
class Upgrade : public SettingsTest, public testing::WithParamInterface<std::string> {
 protected:
  // A process that holds a segment's lock is its writer, as far as a daemon can tell.
  void Revive(const std::string& name, std::string bytes) {
    abi::Header header;
    std::memcpy(&header, bytes.data(), sizeof header);
    const abi::ClockSample now = recorder::SampleClocks(header.clock);
    const uint64_t start = now.realtime_ns - (now.monotonic_ns - header.start.monotonic_ns);
    header.loader_time_ns += start - header.start.realtime_ns;
    header.start.realtime_ns = start;
    std::memcpy(bytes.data(), &header, sizeof header);
    const std::string path = "/dev/shm/" + name;
    WriteFile(path, bytes);
    std::filesystem::permissions(path, std::filesystem::perms{0600});
    ranks_.push_back(std::make_unique<BackgroundCommand>(
        Argv{"flock", "--no-fork", path, "sh", "-c", "echo locked; exec sleep infinity"}));
    AwaitText(*ranks_.back(), "locked");
  }

  void ExpectDeadlock() const {
    const nlohmann::json answer = Ask({"diagnose", work()});
    const std::string text = Ctl({"diagnose", work()}).out;
    EXPECT_EQ(answer.at("verdict"), "deadlock") << text;
    EXPECT_EQ(answer.at("findings").at(0).at("ranks"), nlohmann::json({0, 1})) << text;
    EXPECT_THAT(text, HasSubstr("near miss: rank 1 expects tag 8"));
  }

  std::vector<std::unique_ptr<BackgroundCommand>> ranks_;
};
INSTANTIATE_TEST_SUITE_P(, Upgrade, testing::Values("segments-1.1", "segments-2.0"));

void ExpectTheExchanges(const std::filesystem::path& dump) {
  const model::Process rank = *store::LoadProcess(dump, recorder::Parts::kTablesAndRings);
  EXPECT_EQ(rank.losses.malformed, 0);
  const model::Channel& channel = rank.channels.at(0);
  EXPECT_THAT(std::tie(channel.tag, channel.sends, channel.received_bytes),
              testing::FieldsAre(0, 100, 400));
  std::map<std::string, int> small;
  for (const model::Event& event : rank.events) {
    if (event.bytes <= 12 && !event.Has(kFlagCompletion)) ++small[rank.op(event.op).name];
  }
  // The ring may begin between the layers of a call.
  EXPECT_GT(small["MPI_Send"], 5);
  EXPECT_NEAR(small["MPI_Recv"], small["MPI_Send"], 1);
  EXPECT_NEAR(small["uct_ep_am_short"], small["MPI_Send"], 1);
}

TEST_P(Upgrade, ADeadlockUnderAnEarlierAgentIsDiagnosedLiveAndAfterSigkill) {
  for (const auto& [name, bytes] : FixtureSegments(GetParam())) Revive(name, bytes);
  Start("stall_timeout = 1");
  AwaitDumps(work(), "schedule", 2);
  ExpectDeadlock();
  for (const auto& rank : ranks_) rank->Signal(SIGKILL);
  AwaitDumps(work(), "stackcore", 2);
  for (const auto& dump : EventDirectories(work(), "stackcore")) ExpectTheExchanges(dump);
  ExpectDeadlock();
  EXPECT_TRUE(WaitUntil([] { return Segments().empty(); }));
}

using OldSystemd = SettingsTest;

// Before version 246, it drops the connection of a process that dies while no daemon runs.
TEST_F(OldSystemd, PassesOnASegmentWithoutItsConnection) {
  RunCommand(Preloaded(Puppet({"fault"})));
  const std::string segment = Segments().at(0);
  const BackgroundCommand daemon(
      {"sh", "-c",
       R"(exec 3<>"$0"; rm "$0"; LISTEN_PID=$$ LISTEN_FDS=1 LISTEN_FDNAMES=key exec "$@")", segment,
       DaemonPath(), "--work-path", work()});
  EXPECT_EQ(AwaitDumps(work(), "stackcore", 1).at(0).dump.death->signal, SIGSEGV);
}

}  // namespace
}  // namespace uctrace::test
