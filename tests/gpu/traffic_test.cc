// From a real MPI job on GPUs to what the commands say of it.
#include "tests/gpu/answers.h"
#include "tests/report/browser.h"

namespace uctrace::test {
namespace {

using nlohmann::json;
using testing::Contains;
using testing::Each;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;
using testing::Not;
using testing::StartsWith;
using testing::UnorderedElementsAre;

constexpr uint64_t kMiB = 1 << 20;

class GpuTraffic : public GpuTest {
 protected:
  json Stats() const { return Ask({"stats", work()}); }
  json Events() const { return Ask({"events", work()}); }
  std::string Device(size_t ordinal) const { return On("device", gpu(ordinal)); }
};

uint64_t BytesOver(const json& rows, const std::string& transport) {
  uint64_t bytes = 0;
  for (const json& row : rows) bytes += row["transport"] == transport ? row.value("bytes", 0UL) : 0;
  return bytes;
}

TEST_F(GpuTraffic, NamesBothGpusThoughEachRankCallsItsOwnTheFirst) {
  const Argv steps = {"gpu=0", "ring=device:1048576:3"};
  const auto only = [&](size_t ordinal) {
    return Rank(steps, {"CUDA_VISIBLE_DEVICES=" + gpu(ordinal).uuid});
  };
  Record(stack().mpi.Launch(1, Concat({only(3), {":", "-np", "1"}, only(2)})));
  const std::string zero = Device(3);
  const std::string one = Device(2);

  const json stats = Stats();
  ASSERT_EQ(stats["gpus"].size(), 2);
  EXPECT_EQ(stats["gpus"][0]["uuid"], gpu(3).uuid);
  EXPECT_EQ(stats["gpus"][1]["pci"], gpu(2).pci);
  EXPECT_EQ(stats["gpus"][1]["ordinal"], 0);
  EXPECT_THAT(Flows(stats),
              ElementsAre(Flow(0, zero, one, 3, 3 * kMiB), Flow(1, one, zero, 3, 3 * kMiB)));

  const json events = Events();
  for (const char* name :
       {"MPI_Sendrecv", "part of MPI_Sendrecv", "ucp_tag_send_nbx", "ucp_tag_recv_nbx"}) {
    EXPECT_THAT(Ends(events, 0, name), Contains(zero + " | " + one).Times(3)) << name;
    EXPECT_THAT(Ends(events, 1, name), Contains(one + " | " + zero).Times(3)) << name;
  }
  EXPECT_THAT(
      Ctl({"events", work(), "--rank", "0", "--layer", "mpi"}).out,
      HasSubstr("device memory of " + gpu(3).uuid.substr(0, 12) + " at " + gpu(3).pci +
                ", to device memory of " + gpu(2).uuid.substr(0, 12) + " at " + gpu(2).pci));
  EXPECT_THAT(Ctl({"stats", work()}).out, HasSubstr(gpu(2).uuid));

  if (real() && BytesOver(stats["transports"], "cuda_ipc") == 0) {
    GTEST_SKIP() << "UCX does not use cuda_ipc between these GPUs; all else was as expected";
  }
  EXPECT_EQ(BytesOver(stats["transports"], "cuda_ipc"), 6 * kMiB);
  EXPECT_EQ(BytesOver(stats["gpu_transports"], "cuda_ipc"), 6 * kMiB);
  for (const json& flow : stats["gpu_pairs"]) EXPECT_EQ(flow["route"], "direct");
  const json over_ipc = Ask({"events", work(), "--transport", "cuda_ipc"});
  ASSERT_THAT(over_ipc["events"], Not(IsEmpty()));
  for (const json& event : over_ipc["events"]) {
    EXPECT_EQ(PlaceIn(event), event["rank"] == 0 ? zero : one);
    EXPECT_EQ(PlaceIn(event, "peer_"), event["rank"] == 0 ? one : zero);
    EXPECT_EQ(event["call"], "MPI_Sendrecv");
  }
}

TEST_F(GpuTraffic, IsSeenToBeStagedAndIsExactAfterTheRingsHaveWrapped) {
  Record(Job(2, {"gpu=0,1", "send=device:device:1048576:5", "send=device:device:100:400"},
             {"UCX_TLS=^cuda_ipc,ib", "UCTRACE_BUFFER_SIZE=16K"}));
  constexpr uint64_t kBytes = 5 * kMiB + 400 * 100;
  const json stats = Stats();
  EXPECT_GT(stats["losses"][0]["overwritten"], 0);
  ASSERT_THAT(Flows(stats), ElementsAre(Flow(0, Device(0), Device(1), 405, kBytes)));
  EXPECT_EQ(stats["gpu_pairs"][0]["route"], "staged");
  EXPECT_EQ(BytesOver(stats["gpu_transports"], "cuda_copy") +
                BytesOver(stats["gpu_transports"], "gdr_copy"),
            2 * kBytes);
  EXPECT_THAT(Ctl({"stats", work()}).out, HasSubstr("through the host"));

  const json events = Events();
  EXPECT_THAT(Ends(events, 0, "MPI_Send"), Contains(Device(0) + " | " + Device(1)));
  // Its first UCT operation, a copy within the process, does not make a rank its own peer.
  for (const json& event : events["events"]) {
    if (event["name"] == "ucp_tag_send_nbx" && event["call"] == "MPI_Send") {
      EXPECT_EQ(event["peer_rank"], 1);
    }
  }
}

TEST_F(GpuTraffic, TellsTheKindsOfMemoryApartAlsoOnOneTag) {
  Record(Job(2, {"gpu=1,0", "send=host:host:8:7", "send=device:managed:8:2", "send=pinned:pool:8:2",
                 "send=host:host:8:1", "send=host:device:8:3:1", "send=managed:host:8:4:2",
                 // Only the events tell these apart.
                 "send=host:device:8:1:3", "send=device:host:8:1:3"}));
  const std::string pinned = On("pinned host", gpu(1));
  EXPECT_THAT(Flows(Stats()),
              UnorderedElementsAre(
                  Flow(0, "host", "host", 8, 64), Flow(0, Device(1), On("managed", gpu(0)), 2, 16),
                  Flow(0, pinned, Device(0), 2, 16), Flow(0, "host", Device(0), 3, 24),
                  Flow(0, On("managed", gpu(1)), "host", 4, 32), Flow(0, "host", "?", 1, 8),
                  Flow(0, Device(1), "?", 1, 8)));
  const json events = Events();
  const Lines sends = Ends(events, 0, "MPI_Send");
  ASSERT_EQ(sends.size(), 21);
  EXPECT_EQ(sends[0], "- | -");
  EXPECT_EQ(sends[9], pinned + " | " + Device(0));
  EXPECT_EQ(sends[19], "- | " + Device(0));
  EXPECT_EQ(sends[20], Device(1) + " | host");
  EXPECT_THAT(Ends(events, 1, "MPI_Recv"), Contains("- | " + Device(1)).Times(1));
}

TEST_F(GpuTraffic, FollowsAnAddressToAnotherGpuAndKindOfMemory) {
  const Outcome job = Record(Job(2, {"reuse", "mapped"}));
  if (!real()) {
    EXPECT_EQ(job.out, "same address\nsame address\nsame address\n");
  }
  const json events = Events();
  const Lines expected = {Device(0) + " | " + Device(1), Device(1) + " | " + Device(0),
                          Device(0) + " | " + Device(1),
                          On("pinned host", gpu(1)) + " | " + On("pinned host", gpu(0))};
  EXPECT_EQ(Ends(events, 0, "MPI_Send"), expected);
  // One reserved range holds both of its buffers.
  EXPECT_THAT(Ends(events, 0, "MPI_Sendrecv"), ElementsAre(expected[0]));
  EXPECT_THAT(Ends(events, 0, "part of MPI_Sendrecv"), ElementsAre(expected[1]));
  const json ucp = Ask({"events", work(), "--call", "MPI_Send,MPI_Sendrecv"});
  EXPECT_EQ(Ends(ucp, 0, "ucp_tag_send_nbx"), Concat({expected, {expected[0]}}));
  if (job.out.empty())
    GTEST_SKIP() << "this driver gave no address twice; all else was as expected";
}

class GpuCalls : public GpuTraffic, public testing::WithParamInterface<const char*> {};

TEST_P(GpuCalls, OfEveryFormCarryTheirMemory) {
  const std::string memory = GetParam();
  Record(Job(2, {"gpu=0,1", "calls=" + memory}));
  const std::string zero = On(memory, gpu(0));
  const std::string one = On(memory, gpu(1));
  const uint64_t messages = memory == "device" ? 5 : 6;
  const json stats = Stats();
  EXPECT_THAT(Flows(stats), ElementsAre(Flow(0, zero, one, messages, 64 * messages)));
  ASSERT_EQ(stats["gpu_calls"].size(), 2);
  EXPECT_EQ(stats["gpu_calls"][0]["count"], 3);
  EXPECT_EQ(stats["gpu_calls"][1]["count"], 2);

  const json events = Events();
  const std::string out = zero + " | " + one;
  const std::string in = one + " | " + zero;
  EXPECT_THAT(Ends(events, 0, "MPI_Isend"), ElementsAre(out));
  EXPECT_THAT(Ends(events, 0, "part of MPI_Send_init"), ElementsAre(out, out, out));
  EXPECT_THAT(Ends(events, 0, "MPI_Send"), Each(StartsWith(zero)));
  EXPECT_THAT(Ends(events, 1, "MPI_Irecv"), ElementsAre(in, one + " | -"));  // It is cancelled.
  EXPECT_THAT(Ends(events, 1, "end of MPI_Recv_init"), ElementsAre(in, in, in));
  EXPECT_THAT(Ends(events, 1, "MPI_Mrecv"), ElementsAre(in));
  EXPECT_THAT(Ends(events, 1, "MPI_Recv"), Each(in));
  EXPECT_THAT(Ends(events, 1, "MPI_Bcast"), ElementsAre(one + " | -"));
  EXPECT_THAT(Ends(events, 1, "MPI_Allgather"), ElementsAre(one + " | -"));
  EXPECT_THAT(Ends(events, 0, "MPI_Gather"), ElementsAre(zero + " | -"));
  EXPECT_THAT(Ends(events, 1, "MPI_Gather"), ElementsAre("- | -"));
}

INSTANTIATE_TEST_SUITE_P(, GpuCalls, testing::Values("device", "managed"),
                         [](const auto& test) { return std::string(test.param); });

TEST_F(GpuTraffic, OfAOneSidedCallReachesTheTargetsWindow) {
  Record(Job(2, {"gpu=0,1", "window=managed"}));
  EXPECT_THAT(Ends(Events(), 0, "MPI_Put"),
              ElementsAre(On("managed", gpu(0)) + " | " + On("managed", gpu(1))));
}

TEST_F(GpuTraffic, StaysExactWithMoreTagsThanTheTablesHold) {
  Record(Job(2, {"gpu=0,1", "tags=device:3500"}));
  EXPECT_THAT(Flows(Stats()), ElementsAre(Flow(0, Device(0), Device(1), 3500, 3500 * 8)));
}

TEST_F(GpuTraffic, OverGdrCopyAndAnAdapterIsRecordedAgainstADoubleOfThem) {
  const std::string library = Compile({"gcc"}, "transports_double.c", {"-shared", "-fPIC"});
  Record({Compile({"gcc"}, "transports_user.c", {"-I" UCTRACE_SOURCE_DIR, library})});
  const std::string device = Device(gpu_count() - 1);
  Lines events;
  Lines totals;
  const auto line = [](const json& row, const std::string& prefix) {
    return row.value("transport", "") + " " + row["bytes"].dump() + " " + PlaceIn(row, prefix);
  };
  const json all = Events();
  const json stats = Stats();
  for (const json& event : all["events"]) events.push_back(line(event, ""));
  for (const json& row : stats["gpu_transports"]) totals.push_back(line(row, "src_"));
  EXPECT_THAT(events, ElementsAre("gdr_copy 8 " + device, "gdr_copy 16 " + device,
                                  "rc_double 4096 " + device, "rc_double 64 -"));
  EXPECT_THAT(totals, UnorderedElementsAre(events[0], events[1], events[2]));
#ifdef UCTRACE_BROWSER
  if (real()) return;
  const Outcome page = CheckReport(work(), "gdr");
  EXPECT_TRUE(page.ok()) << page;
#endif
}

#ifdef UCTRACE_BROWSER
TEST_F(GpuTraffic, IsInTheReportWithTheErrorThatEndedTheJob) {
  if (real()) GTEST_SKIP() << "the page's checks know the GPUs of the doubles";
  setenv("UCTRACE_DEVICE_FLUSH_TIMEOUT", "60000", 1);
  BackgroundCommand job(
      Recorded(work(), Job(2, {"gpu=3,2", "ring=device:1048576:2",
                               "send=managed:managed:1048576:12:1", "send=pinned:pinned:64:1:2",
                               "barrier", "touch=ready", "await=go", "fault=1", "barrier"})));
  ASSERT_TRUE(WaitUntil([] { return std::filesystem::exists("ready"); }));
  ASSERT_TRUE(Ctl({"dump", "--all"}).ok());  // From now on the daemon hears of Xid errors.
  WriteFile("go", "");
  job.Wait();
  const Outcome page = CheckReport(work(), "gpus");
  EXPECT_TRUE(page.ok()) << page;
}
#endif

}  // namespace
}  // namespace uctrace::test
