// What the agent asks the driver, and what it leaves alone. Only the double can tell.
#include <map>
#include <sstream>

#include "tests/gpu/answers.h"

namespace uctrace::test {
namespace {

using nlohmann::json;
using testing::AnyOfArray;
using testing::Each;
using testing::ElementsAre;
using testing::IsEmpty;
using testing::Key;
using Calls = std::map<std::string, int>;

class GpuDriver : public GpuTest {
 protected:
  void SetUp() override {
    if (real()) GTEST_SKIP() << "only the driver's double can tell";
    GpuTest::SetUp();
  }

  // The agent's calls in one rank, in the stretches between the steps called "mark".
  std::vector<Calls> CallsIn(Argv steps) {
    const std::string log = scratch() / "calls";
    WriteFile(log, "");
    std::ranges::replace(steps, std::string("mark"), "touch=" + log + ":mark");
    Record(Job(1, steps, {"CUDA_DOUBLE_LOG=" + log}));
    std::vector<Calls> stretches(1);
    std::istringstream lines(ReadFile(log));
    for (std::string name; lines >> name;) {
      if (name == "mark") {
        stretches.emplace_back();
      } else {
        ++stretches.back()[name];
      }
    }
    return stretches;
  }

  json Stats() const { return Ask({"stats", work()}); }
  std::string Pinned() const { return On("pinned host", gpu(1)); }
};

// Debian's Open MPI, whose UCX does not load the driver.
class GpuDriverWithoutUcx : public GpuDriver {
 protected:
  void SetUp() override {
    GpuDriver::SetUp();
    Use(AllStacks()[0]);
  }
};

TEST_F(GpuDriverWithoutUcx, IsNeitherLoadedNorInitialisedByTheAgent) {
  const auto calls = CallsIn(
      {"self=5", "mark", "load", "barrier", "self=5", "mark", "start", "self=5", "thread=5"});
  EXPECT_THAT(calls.at(0), IsEmpty());
  // Its answer is the only way to learn that the driver is not initialised.
  EXPECT_THAT(calls.at(1), ElementsAre(Key("cuCtxGetCurrent")));
  EXPECT_THAT(calls.at(2),
              Each(Key(AnyOfArray({"cuCtxGetCurrent", "cuDeviceGetCount", "cuDeviceGet",
                                   "cuDevicePrimaryCtxGetState", "cuPointerGetAttributes"}))));
  EXPECT_THAT(Stats()["gpus"], IsEmpty());
}

TEST_F(GpuDriver, ThatOnlyUcxUsesIsHardlyAskedAboutBuffers) {
  auto calls = CallsIn({"ring=host:8:1", "mark", "ring=host:8:1000", "mark"});
  EXPECT_EQ(calls.at(1)["cuCtxGetCurrent"], 2000);
  EXPECT_LE(calls.at(1)["cuPointerGetAttributes"], 2000 / 256 + 1);
  EXPECT_THAT(Stats()["gpus"], IsEmpty());
}

TEST_F(GpuDriver, IsAskedOnceForEachBufferOfACall) {
  auto calls = CallsIn({"gpu=0", "pin", "self=1", "mark", "self=100", "mark", "ring=device:64:1",
                        "mark", "ring=device:64:100", "mark"});
  EXPECT_THAT(calls.at(1), ElementsAre(std::pair("cuPointerGetAttributes", 200)));
  for (const Calls& stretch : calls) {
    EXPECT_THAT(stretch, Each(Key(AnyOfArray({"cuCtxGetCurrent", "cuCtxGetDevice", "cuDeviceGet",
                                              "cuDeviceGetCount", "cuDevicePrimaryCtxGetState",
                                              "cuDeviceGetUuid_v2", "cuDeviceGetPCIBusId",
                                              "cuDeviceGetName", "cuPointerGetAttributes"}))));
  }
  // Each of the two new allocations is described in two more questions.
  EXPECT_THAT(calls.at(3), ElementsAre(std::pair("cuPointerGetAttributes", 200 + 2 * 2)));
}

TEST_F(GpuDriverWithoutUcx, IsNoticedWhenItComesBetweenCallsThatRepeat) {
  Record(Job(1, {"self=600", "gpu=1", "pin", "self=7"}));
  EXPECT_THAT(Flows(Stats()),
              ElementsAre(Flow(0, "host", "host", 600, 4800), Flow(0, Pinned(), Pinned(), 7, 56)));
}

TEST_F(GpuDriverWithoutUcx, IsNoticedAtANewCallSiteIfItStartsNoThread) {
  Record(Job(1, {"self=600", "gpu=1", "pin", "barrier", "self=7"}, {"CUDA_DOUBLE_NO_THREAD=1"}));
  EXPECT_THAT(Flows(Stats()), testing::Contains(Flow(0, Pinned(), Pinned(), 7, 56)));
}

TEST_F(GpuDriverWithoutUcx, ServesAThreadWithoutAContextAChildAndAnExitHandler) {
  Record(Job(1, {"gpu=1", "pin", "thread=4", "fork", "late"}));
  const json stats = Stats();
  // The driver has shut down before the last three. Two threads leave the messages' order open.
  EXPECT_THAT(Flows(stats),
              ElementsAre(Flow(0, "host", "?", 3, 24), Flow(0, Pinned(), "?", 4, 32)));
  EXPECT_THAT(stats["losses"][0]["dropped"], IsEmpty());
}

TEST_F(GpuDriverWithoutUcx, NamesTheGpuOfAContextThatNoMessageUsed) {
  Record(Job(1, {"gpu=2", "barrier"}));
  const json stats = Stats();
  ASSERT_EQ(stats["gpus"].size(), 1);
  EXPECT_EQ(stats["gpus"][0]["uuid"], gpu(2).uuid);
  EXPECT_THAT(stats["gpu_pairs"], IsEmpty());
}

TEST_F(GpuDriver, ThatFailsForOneRankLeavesItsEndUnknown) {
  const Argv steps = {"gpu=0,1", "send=device:device:64:3"};
  Record(stack().mpi.Launch(
      1, Concat({Rank(steps, {"CUDA_DOUBLE_FAIL=cuDeviceGetUuid_v2:999"}),
                 {":", "-np", "1"},
                 Rank(steps, {"CUDA_DOUBLE_FAIL=cuPointerGetAttributes:700"})})));
  const json stats = Stats();
  EXPECT_THAT(Flows(stats), ElementsAre(Flow(0, "device", "?", 3, 192)));
  for (const json& losses : stats["losses"]) EXPECT_GT(losses["dropped"].value("gpus", 0), 0);
  EXPECT_THAT(Ends(Ask({"events", work()}), 0, "MPI_Send"), Each("device | -"));
}

TEST_F(GpuDriver, IsMissedAloudByAnAgentThatWasBuiltWithoutItsHeader) {
  const Argv steps = {"gpu=0,1", "send=device:device:64:3"};
  Record(stack().mpi.Launch(1, Concat({Rank(steps),
                                       {":", "-np", "1"},
                                       Rank(steps, {"LD_PRELOAD=" UCTRACE_AGENT_WITHOUT_CUDA})})));
  EXPECT_THAT(Flows(Stats()), ElementsAre(Flow(0, On("device", gpu(0)), "?", 3, 192)));
  EXPECT_THAT(Ctl({"stats", work()}).err, testing::HasSubstr("built without CUDA's headers"));
}

class GpuStacks : public GpuDriver, public testing::WithParamInterface<Stack> {};

// The host can reach pinned memory, so an MPI need not know CUDA for it.
TEST_P(GpuStacks, AllCarryPinnedMemory) {
  const std::filesystem::path launcher = GetParam().mpi.launcher[0];
  if (launcher.is_absolute() && !exists(launcher)) GTEST_SKIP() << "it is not installed";
  Use(GetParam());
  Record(Job(2, {"gpu=1", "calls=pinned"}));
  EXPECT_THAT(Flows(Stats()), ElementsAre(Flow(0, Pinned(), Pinned(), 6, 6 * 64)));
}

INSTANTIATE_FOR_EACH_STACK(GpuStacks);

}  // namespace
}  // namespace uctrace::test
