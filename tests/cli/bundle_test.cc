// `uctrace-ctl bundle` on real jobs.
#include <gmock/gmock.h>
#include <sys/stat.h>

#include "tests/support/files.h"
#include "tests/support/product.h"

namespace uctrace::test {
namespace {

namespace fs = std::filesystem;
using testing::AllOf;
using testing::ContainsRegex;
using testing::HasSubstr;
using testing::Not;

std::string FaultLine() {
  return "inlined_crash.c:" +
         std::to_string(MarkedLine("tests/cli/programs/inlined_crash.c", "fault"));
}

class Bundle : public IsolatedTest {
 protected:
  void Crash(const std::string& program = Mpich().Program("inlined_crash"),
             const CommandOptions& options = {}) {
    RunCommand(RecordedJob(work(), Mpich(), Placement::kAround, 2, {program}), options);
    ASSERT_EQ(EventDirectories(work(), "stackcore").size(), 2);
  }

  // The one folder that the file holds.
  fs::path Unpack(const fs::path& file) {
    const fs::path folder = scratch() / ("from " + file.filename().string());
    fs::create_directory(folder);
    const Outcome tar = RunCommand({"tar", "-xf", file, "-C", folder});
    EXPECT_TRUE(tar.ok()) << tar;
    EXPECT_EQ(std::distance(fs::directory_iterator(folder), {}), 1);
    return fs::directory_iterator(folder)->path();
  }
};

TEST_F(Bundle, GivesTheSameAnswersWhereTheJobAndItsProgramAreGone) {
  fs::copy(Mpich().Program("inlined_crash"), "app");
  Crash("./app", {.env = {{"UCX_TLS", "tcp,self"}, {"API_TOKEN", "not for others"}}});
  std::map<std::string, std::string> answers;
  for (const char* command : {"diagnose", "events", "stats"}) {
    answers[command] = Ctl({command, work(), "--format", "json"}).out;
  }
  const Outcome packed = Ctl({"bundle", work(), "-o", "a report.tar.gz"});
  EXPECT_THAT(packed.out, HasSubstr("into a report.tar.gz: 2 dumps")) << packed;
  EXPECT_EQ(fs::status("a report.tar.gz").permissions(), fs::perms(0600));
  fs::remove_all(work());
  fs::remove("app");

  const fs::path folder = Unpack("a report.tar.gz");
  for (const auto& [command, answer] : answers) {
    EXPECT_EQ(Ctl({command, folder, "--format", "json"}).out, answer) << command;
  }
  EXPECT_THAT(Ctl({"stack", folder}).out, HasSubstr(FaultLine()));
  EXPECT_THAT(Ctl({"list", folder}).out, HasSubstr("rank 1 killed by SIGSEGV"));
  EXPECT_EQ(ReadFile(folder / "diagnosis.json"), answers["diagnose"]);
  EXPECT_THAT(ReadFile(folder / "diagnosis.txt"), HasSubstr(FaultLine()));
  EXPECT_THAT(ReadFile(folder / "stacks.txt"), HasSubstr(FaultLine()));
  EXPECT_THAT(ReadFile(folder / "statistics.txt"), HasSubstr("MPI_Irecv"));
  EXPECT_THAT(ReadFile(folder / "environment.txt"),
              AllOf(HasSubstr("MPICH"), ContainsRegex("tcp +ranks 0-1 +lo\n"),
                    ContainsRegex("UCX_TLS +ranks 0-1 +tcp,self\n"), HasSubstr("libucp.so")));
  EXPECT_EQ(RunCommand({"grep", "-r", "not for others", folder}).exit_code, 1);
}

TEST_F(Bundle, ResolvesAStrippedProgramWithASymbolPath) {
  const fs::path whole = Mpich().Program("inlined_crash");
  ASSERT_TRUE(RunCommand({"strip", "-o", "inlined_crash", whole}).ok());
  Crash("./inlined_crash");
  Ctl({"bundle", work(), "-o", "bare.tar"});
  EXPECT_THAT(ReadFile(Unpack("bare.tar") / "stacks.txt"), Not(HasSubstr(FaultLine())));
  Ctl({"bundle", work(), "-o", "lines.tar", "--symbol-path", whole.parent_path()});
  EXPECT_THAT(ReadFile(Unpack("lines.tar") / "stacks.txt"), HasSubstr(FaultLine()));
}

TEST_F(Bundle, TakesOnlyWhatUctraceWroteAndNamesWhatIsMissing) {
  Crash();
  const std::vector<fs::path> dumps = EventDirectories(work(), "stackcore");
  WriteFile("private", "the application's data");
  fs::copy("private", dumps[0] / "core");
  fs::create_symlink(scratch() / "private", dumps[0] / "schedule_tracer_link.txt");
  ASSERT_EQ(mkfifo((dumps[0] / "schedule_tracer_pipe.txt").c_str(), 0600), 0);
  fs::resize_file(dumps[1] / "schedule_tracer_mpi.bin", 100);

  const Outcome packed = Ctl({"bundle", work(), "-o", "report.tar"});
  ASSERT_TRUE(packed.ok()) << packed;
  const auto names_them = AllOf(HasSubstr("core: uctrace did not write it"),
                                HasSubstr("link.txt: it is not a regular file"),
                                HasSubstr("pipe.txt: it is not a regular file"));
  EXPECT_THAT(packed.err, names_them);
  EXPECT_THAT(ReadFile(Unpack("report.tar") / "README.txt"),
              AllOf(names_them, HasSubstr("no readable dump")));
  EXPECT_THAT(ReadFile("report.tar"), Not(HasSubstr("the application's data")));
}

TEST_F(Bundle, IsCompressedAsItsNameSaysAndWrittenWholeOrNotAtAll) {
  Crash();
  for (const auto& [name, magic] : {std::pair("b.tgz", "\x1f\x8b"), {"b.tar.zst", "\x28\xb5"}}) {
    ASSERT_TRUE(Ctl({"bundle", work(), "-o", name}).ok());
    EXPECT_EQ(ReadFile(name).substr(0, 2), magic);
  }

  WriteFile("out/old.tar", "an older bundle");
  const Outcome limited =
      RunCommand({"prlimit", "--fsize=2000", CtlPath(), "bundle", work(), "-o", "out/old.tar"});
  EXPECT_EQ(limited.exit_code, 1);
  EXPECT_THAT(limited.err, HasSubstr("cannot write out/old.tar: File too large"));
  EXPECT_EQ(ReadFile("out/old.tar"), "an older bundle");
  EXPECT_EQ(std::distance(fs::directory_iterator("out"), {}), 1);

  EXPECT_THAT(Ctl({"bundle", work(), "-o", "out"}).err, HasSubstr("not a regular file"));
  EXPECT_THAT(Ctl({"bundle", work(), "-o", "no/b.tgz"}).err, HasSubstr("No such file"));
  EXPECT_EQ(Ctl({"bundle", work(), "--job", "other", "-o", "other.tgz"}).exit_code, 1);
  EXPECT_FALSE(fs::exists("other.tgz"));
  EXPECT_EQ(Ctl({"bundle", work()}).exit_code, 2);
}

}  // namespace
}  // namespace uctrace::test
