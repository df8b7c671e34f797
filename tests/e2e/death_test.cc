// However a rank dies, its record survives, and the job ends as it would have without uctrace.
#include <gmock/gmock.h>

#include <csignal>
#include <tuple>

#include "tests/e2e/ending_job.h"
#include "tests/support/ask.h"

namespace uctrace::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using testing::ContainsRegex;
using testing::MatchesRegex;

struct Death {
  std::string how;
  int signal;
  // The innermost frame of the program, and the marker of its line. Empty if no stack can be had.
  std::string function;
  std::string marker;
  bool in_main_thread = true;
};

void PrintTo(const Death& death, std::ostream* stream) { *stream << death.how; }

const Death kDeaths[] = {
    {"segfault", SIGSEGV, "end", "segfault"},
    {"abort", SIGABRT, "end", "abort"},
    {"overflow", SIGSEGV, "recurse", "overflow"},
    {"thread_overflow", SIGSEGV, "recurse", "overflow", /*in_main_thread=*/false},
    {"sigkill", SIGKILL},
};

void ExpectStackcoreFile(const json& dump, const Death& death) {
  std::vector<fs::path> files;
  for (const auto& entry : fs::directory_iterator(dump.at("directory").get<std::string>())) {
    if (entry.path().filename().string().starts_with("stackcore_")) files.push_back(entry.path());
  }
  ASSERT_EQ(files.size(), 1);
  const std::string name = files[0].filename();
  const std::string prefix = "stackcore_tracer_" + std::to_string(death.signal) + "_";
  EXPECT_THAT(name, MatchesRegex(prefix + "[0-9]+_ending_[0-9]{20}\\.txt"));
  EXPECT_EQ(name.starts_with(prefix + dump.at("pid").dump() + "_"), death.in_main_thread) << name;

  const std::string text = ReadFile(files[0]);
  EXPECT_THAT(text, MatchesRegex("\\[process]\n.*\n\\[stack]\n.*\n\\[maps]\n.*/ending\n.*"));
  if (death.function.empty()) return;
  EXPECT_THAT(text, ContainsRegex("\\[stack]\n#00 0x[0-9a-f]+ 0x[0-9a-f]+ /"));
  EXPECT_THAT(text, ContainsRegex("\n#[0-9]{2} 0x[0-9a-f]+ 0x[0-9a-f]+ /[^\n]*/ending \\(" +
                                  death.function + "\\)\n"));
  EXPECT_THAT(text, ContainsRegex("/ending \\(build id [0-9a-f]{40}\\)"));
}

void ExpectSourceLine(const fs::path& work, const std::string& program, const Death& death) {
  const json threads = Ask({"stack", work, "--rank", "1"}).at("stacks").at(0).at("threads");
  ASSERT_EQ(threads.size(), death.function.empty() ? 0 : 1) << threads;
  if (threads.empty()) return;
  std::vector<json> own;
  for (const json& frame : threads[0].at("frames")) {
    if (frame.at("module") == fs::canonical(program).string()) own.push_back(frame);
  }
  ASSERT_GE(own.size(), 2) << threads;
  EXPECT_EQ(own[0].at("function"), death.function);
  // An overflow strikes at whichever instruction of the innermost call first touches its frame.
  const json& marked = own[death.marker == "overflow" ? 1 : 0];
  EXPECT_THAT(marked.at("file").get<std::string>(), testing::EndsWith("/programs/ending.c"));
  EXPECT_EQ(marked.at("line"), EndingLine(death.marker));
  EXPECT_THAT(Ctl({"stack", work}).out,
              testing::HasSubstr("ending.c:" + std::to_string(EndingLine(death.marker))));
}

// Also without uctrace, Hydra adds its own SIGKILL to the job's status whenever it reaps a
// survivor before that one's pipes have closed.
void UndoHydrasRace(int signal, Outcome& job) {
  EXPECT_THAT(job.exit_code, testing::AnyOf(signal, signal | SIGKILL)) << job;
  job.exit_code = signal;
  job.out = WithoutLines(job.out, "EXIT CODE: |EXIT STRING: ");
}

// The agent gives a thread the alternate stack without which UCX cannot report its overflow.
void RemoveUcxReport(Outcome& job) {
  EXPECT_THAT(job.err, testing::HasSubstr("Caught signal 11"));
  job.err = WithoutLines(job.err, "Caught signal 11|^====|^ ?[0-9]+  /");
}

class Dying : public IsolatedTest,
              public testing::WithParamInterface<std::tuple<Mpi, Placement, Death>> {};

TEST_P(Dying, LeavesAStackcoreWithTheLastEvent) {
  const auto& [mpi, placement, death] = GetParam();
  const Argv command = {mpi.Program("ending"), death.how};
  const auto bare = StartBare(mpi, command);
  Outcome recorded = RunCommand(RecordedJob(work(), mpi, placement, 2, command));

  // No waiting: the dumps are on disk when the job has ended.
  const std::vector<json> dumps = DumpsOf(work(), 1, "stackcore");
  ASSERT_EQ(dumps.size(), 1) << recorded;
  EXPECT_EQ(dumps[0].at("signal"), death.signal);
  ExpectWellFormed(dumps[0]);
  ExpectStackcoreFile(dumps[0], death);
  EXPECT_THAT(CallsAfterSends(dumps[0].at("directory")), testing::IsEmpty());
  ExpectSourceLine(work(), command[0], death);

  // The launcher kills the survivor, whose dump may follow the job's end if `run` died with it.
  EXPECT_TRUE(WaitUntil([&] { return EventDirectories(work(), "stackcore").size() == 2; }));
  EXPECT_THAT(EventDirectories(work(), "exit"), testing::IsEmpty());
  EXPECT_FALSE(recorded.ok());
  Outcome expected = bare->Wait();
  if (mpi.name == "mpich") {
    UndoHydrasRace(death.signal, recorded);
    UndoHydrasRace(death.signal, expected);
  }
  if (!death.in_main_thread) RemoveUcxReport(recorded);
  ExpectSameEnd(recorded, expected);
}

INSTANTIATE_TEST_SUITE_P(, Dying,
                         testing::Combine(testing::ValuesIn(AllMpis()),
                                          testing::Values(Placement::kAround, Placement::kInside),
                                          testing::ValuesIn(kDeaths)),
                         NameOfCombination());

}  // namespace
}  // namespace uctrace::test
