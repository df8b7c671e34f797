// The reading commands on what real jobs leave.
#include <gmock/gmock.h>

#include "tests/support/ask.h"
#include "tests/support/files.h"

namespace uctrace::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using testing::AllOf;
using testing::Contains;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsSupersetOf;
using testing::Not;

std::string Line(std::string_view marker) {
  return "inlined_crash.c:" +
         std::to_string(MarkedLine("tests/cli/programs/inlined_crash.c", marker));
}

// "store inlined_crash.c:7 inlined"
std::vector<std::string> CrashFrames(const json& answer) {
  std::vector<std::string> frames;
  for (const json& frame : answer.at("stacks").at(0).at("threads").at(0).at("frames")) {
    if (frame["function"].is_null() || frame["line"].is_null()) continue;
    frames.push_back(frame["function"].get<std::string>() + " " +
                     fs::path(frame["file"].get<std::string>()).filename().native() + ":" +
                     frame["line"].dump() + (frame["inlined"] ? " inlined" : ""));
  }
  return frames;
}

class RealJob : public MpiTest {
 protected:
  void Crash(const std::string& program = mpi().Program("inlined_crash"),
             const CommandOptions& options = {}) {
    const Outcome outcome =
        RunCommand(RecordedJob(work(), mpi(), Placement::kAround, 2, {program}), options);
    ASSERT_FALSE(outcome.ok()) << outcome;
  }
};

TEST_P(RealJob, StackShowsTheCrashFirstWithItsInlinedFrames) {
  Crash();
  const json answer = Ask({"stack", work()});
  EXPECT_EQ(answer["stacks"][0]["ranks"], json::array({1}));
  std::vector<std::string> frames = CrashFrames(answer);
  frames.resize(3);
  EXPECT_THAT(frames, ElementsAre("store " + Line("fault") + " inlined",
                                  "update " + Line("inlined"), "main " + Line("call")));
  EXPECT_THAT(Ctl({"stack", work()}).out,
              AllOf(HasSubstr("SIGSEGV at address 0x0"), HasSubstr(Line("fault") + "  (inlined)")));
  EXPECT_THAT(Ctl({"list", work()}).out, HasSubstr("rank 1 killed by SIGSEGV"));
}

TEST_P(RealJob, SymbolPathGivesLinesToAStrippedProgram) {
  const fs::path whole = mpi().Program("inlined_crash");
  const fs::path stripped = scratch() / "inlined_crash";
  ASSERT_TRUE(RunCommand({"strip", "-o", stripped, whole}).ok());
  Crash(stripped);
  const std::string frame = "update " + Line("inlined");
  EXPECT_THAT(CrashFrames(Ask({"stack", work()})), Not(Contains(frame)));
  EXPECT_THAT(CrashFrames(Ask({"stack", work(), "--symbol-path", whole.parent_path()})),
              Contains(frame));
}

TEST_P(RealJob, EventsAndStatsFollowAMessageThroughAllLayers) {
  Crash(mpi().Program("inlined_crash"), {.env = {{"UCX_TLS", "tcp,self"}}});
  std::vector<std::string> receives;
  const json received = Ask({"events", work(), "--call", "MPI_Irecv", "--layer", "mpi"});
  for (const json& event : received["events"]) {
    receives.push_back(event["name"].get<std::string>() + " " + event["site"].get<std::string>());
  }
  EXPECT_THAT(receives,
              ElementsAre("MPI_Irecv " + Line("receive"), "completion " + Line("receive")));

  std::vector<std::string> layers;
  const json sent = Ask({"events", work(), "--call", "MPI_Send", "--peer", "1"});
  for (const json& event : sent["events"]) {
    layers.push_back(event["layer"]);
  }
  EXPECT_THAT(layers, IsSupersetOf({"mpi", "ucp", "uct"}));

  const json stats = Ask({"stats", work()});
  EXPECT_EQ(stats["pairs"],
            json::parse(R"([{"src": 0, "dst": 1, "messages": 1, "bytes": 1048576}])"));
  uint64_t carried = 0;
  for (const json& row : stats["transports"]) {
    if (row["transport"] == "tcp" && row["dst"] != nullptr) carried += row["bytes"].get<uint64_t>();
  }
  EXPECT_GE(carried, 1 << 20);
}

TEST_P(RealJob, EventsShowCallersThatWereAskedFor) {
  const Argv question = {"events", work(), "--name", "MPI_Send", "--callers"};
  Crash();
  EXPECT_THAT(Ctl(question).err, HasSubstr("UCTRACE_BACKTRACE"));

  Crash(mpi().Program("inlined_crash"), {.env = {{"UCTRACE_BACKTRACE", "1"}}});
  EXPECT_EQ(Ask({"events", work(), "--name", "MPI_Send"}).at("events").at(0).at("callers"),
            json::array({{{"function", "main"}, {"site", Line("sender")}}}));
  const Outcome text = Ctl(question);
  EXPECT_THAT(text.out, HasSubstr(Line("sender")));
  EXPECT_THAT(text.err, Not(HasSubstr("UCTRACE_BACKTRACE")));
  EXPECT_THAT(Ctl({"events", work()}).out, Not(HasSubstr(Line("sender"))));
}

INSTANTIATE_FOR_EACH_MPI(RealJob);

using WithoutUcx = IsolatedTest;

// To the agent, a UCX that is linked statically looks the same: no call of it passes by.
TEST_F(WithoutUcx, AJobIsToldSoAndKeepsItsMpiLayer) {
  const Argv launch = Concat({{"mpirun.openmpi", "--allow-run-as-root", "--oversubscribe"},
                              {"--mca", "pml", "ob1", "--mca", "osc", "^ucx"},
                              {"-np", "2", OpenMpi().Program("inlined_crash")}});
  const auto told = AllOf(HasSubstr("no UCX layer was recorded"), HasSubstr("linked statically"),
                          HasSubstr("--mca pml ucx"));
  EXPECT_THAT(RunCommand(Recorded(work(), launch)).err, told);
  for (const char* command : {"events", "stack", "stats", "diagnose"}) {
    EXPECT_THAT(Ctl({command, work()}).err, told) << command;
  }
  const json stats = Ask({"stats", work()});
  EXPECT_EQ(stats.at("pairs").size(), 1);
  EXPECT_EQ(stats.at("transports"), json::array());
}

TEST_F(WithoutUcx, AProgramWithAStaticUcxRunsAndIsToldWhyNothingWasRecorded) {
  const Outcome outcome = RunCommand(Recorded(work(), {TestProgram("static_ucx")}));
  EXPECT_TRUE(outcome.ok()) << outcome;
  EXPECT_EQ(outcome.out, "done\n");
  EXPECT_THAT(outcome.err,
              AllOf(HasSubstr("nothing was recorded"), HasSubstr("linked statically")));
}

}  // namespace
}  // namespace uctrace::test
