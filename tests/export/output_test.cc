// Where `export` writes, and what it leaves when it cannot.
#include <gmock/gmock.h>
#include <sys/mount.h>

#include <csignal>
#include <fstream>
#include <thread>

#include "os/draft.h"
#include "tests/export/readers.h"
#include "tests/support/product.h"

namespace uctrace::test {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr char kJob[] = UCTRACE_SOURCE_DIR "/tests/fixtures/format-1.2";

Outcome Export(const Argv& arguments) { return Ctl(Concat({{"export", kJob}, arguments})); }

void ExpectRefusal(const Outcome& outcome, int status, const std::string& cause) {
  EXPECT_EQ(outcome.exit_code, status) << outcome;
  EXPECT_THAT(outcome.err, HasSubstr(cause));
}

std::set<std::string> NamesIn(const fs::path& folder) {
  std::set<std::string> names;
  for (const auto& entry : fs::directory_iterator(folder)) names.insert(entry.path().filename());
  return names;
}

class Output : public IsolatedTest {
 protected:
  Output() { fs::create_directory("out"); }
};

TEST_F(Output, MayBeAPipeOrALink) {
  ASSERT_TRUE(Export({"-o", "out/job.csv"}).ok());
  const std::string csv = ReadFile("out/job.csv");
  const std::string header = csv.substr(0, csv.find('\r'));
  std::string manual = ReadFile(UCTRACE_SOURCE_DIR "/docs/export.md");
  std::erase(manual, '\n');
  EXPECT_THAT(manual, HasSubstr("```" + header + "```"));

  EXPECT_EQ(Export({"--format", "csv", "-o", "-"}).out, csv);
  const std::string piped = R"("$0" export "$1" --format csv -o /dev/stdout | cat)";
  EXPECT_EQ(RunCommand({"sh", "-c", piped, CtlPath(), kJob}).out, csv);
  fs::create_symlink("target", "out/link");
  ASSERT_TRUE(Export({"--format", "csv", "-o", "out/link"}).ok());
  EXPECT_EQ(ReadFile("out/target"), csv);
  EXPECT_THAT(NamesIn("out"), ElementsAre("job.csv", "link", "target"));
}

TEST_F(Output, HoldsOnlyWhatWasAskedFor) {
  auto rows = ReadCsv(Export({"--format", "csv", "-o", "-", "--rank", "1", "--layer", "mpi"}).out);
  ASSERT_EQ(std::erase_if(rows, [](const Row& row) { return row.at("name") == "gap"; }), 1);
  ASSERT_FALSE(rows.empty());
  for (const Row& row : rows) EXPECT_EQ(row.at("rank") + row.at("layer"), "1mpi");
  for (const Argv& filter : {Argv{"--since", "1h"}, Argv{"--layer", "application"}}) {
    EXPECT_TRUE(ReadCsv(Export(Concat({{"--format", "csv", "-o", "-"}, filter})).out).empty());
  }

  ASSERT_TRUE(Export({"-o", "out/one.otf2", "--rank", "1"}).ok());
  const Otf2 one = ReadOtf2("out/one.otf2");
  EXPECT_EQ(one.records.size(), 1);
  EXPECT_THAT(one.definitions, HasSubstr("not exported"));
}

TEST_F(Output, OfOtf2ReplacesOnlyAnEarlierExport) {
  for (int round = 0; round < 2; ++round) {
    ASSERT_TRUE(Export({"-o", "out/job.otf2"}).ok());
    EXPECT_THAT(Export({"--format", "otf2", "-o", "out/folder"}).out,
                HasSubstr("out/folder/traces.otf2"));
  }
  EXPECT_THAT(NamesIn("out"), ElementsAre("folder", "job", "job.def", "job.otf2"));
  EXPECT_THAT(NamesIn("out/folder"), ElementsAre("traces", "traces.def", "traces.otf2"));
  EXPECT_EQ(ReadOtf2("out/folder/traces.otf2").records, ReadOtf2("out/job.otf2").records);

  for (const auto& [precious, anchor] : {std::pair("out/job/notes.txt", "out/job.otf2"),
                                         {"out/a.otf2", "out/a.otf2"},
                                         {"out/b.def", "out/b.otf2"},
                                         {"out/c", "out/c.otf2"},
                                         {"out/d/0.evt", "out/d.otf2"}}) {
    WriteFile(precious, "precious");
    ExpectRefusal(Export({"-o", anchor}), 1, "not just an earlier export");
    EXPECT_EQ(ReadFile(precious), "precious");
  }
  ExpectRefusal(Export({"--format", "otf2", "-o", "out/c"}), 1, "name a folder");
}

TEST_F(Output, OnAFullDiskLeavesTheEarlierFile) {
  ASSERT_EQ(mount("tmpfs", "out", "tmpfs", 0, "size=1m"), 0);
  const Argv files = {"out/job.csv", "out/job.pftrace", "out/job.json", "out/job.otf2"};
  for (const std::string& file : files) ASSERT_TRUE(Export({"-o", file}).ok());
  std::ofstream("out/filler") << std::string(1 << 20, 'x');
  const std::set<std::string> names = NamesIn("out");
  for (const std::string& file : files) {
    const std::string earlier = ReadFile(file);
    ExpectRefusal(Export({"-o", file}), 1, "cannot write " + file + ": No space left on device");
    EXPECT_EQ(ReadFile(file), earlier);
  }
  EXPECT_EQ(NamesIn("out"), names);
  EXPECT_FALSE(ReadOtf2("out/job.otf2").sent.empty());

  ASSERT_EQ(mount(nullptr, "out", nullptr, MS_REMOUNT | MS_RDONLY, nullptr), 0);
  for (const std::string& file : files) ExpectRefusal(Export({"-o", file}), 1, "Read-only");
  umount("out");
}

TEST_F(Output, ThatMakesNoSenseIsRefused) {
  ExpectRefusal(Export({"--format", "csv"}), 2, "-o FILE");
  ExpectRefusal(Export({"-o", "out/job"}), 2, "--format");
  ExpectRefusal(Export({"--format", "json", "-o", "out/job.json"}), 2, "perfetto, otf2 or csv");
  ExpectRefusal(Export({"--format", "otf2", "-o", "-"}), 1, "several files");
  ExpectRefusal(Export({"--format", "csv", "-o", "out"}), 1, "Is a directory");
  ExpectRefusal(Export({"--format", "csv", "-o", "/dev/full"}), 1, "No space left");
  ExpectRefusal(Export({"-o", "nowhere/job.csv"}), 1, "No such file");
  ExpectRefusal(Export({"-o", "nowhere/job.otf2"}), 1, "No such file");
  ExpectRefusal(Export({"-o", "out/job.csv", "--rank", "9"}), 1, "no readable dump");
  ExpectRefusal(Export({"-o", "out/job.csv", "--since", "2s", "--until", "1s"}), 1, "later than");
  EXPECT_TRUE(fs::is_empty("out"));
}

TEST(Draft, GoesWithCtrlC) {
  const ScratchDirectory folder;
  const auto write_until_interrupted = [&] {
    std::signal(SIGINT, SIG_DFL);
    const os::Draft draft(folder / "job.otf2");
    for (int i = 0; i < 300; ++i) WriteFile(draft.path() / "traces" / std::to_string(i), "events");
    std::thread([] { raise(SIGINT); }).join();
    pause();
  };
  EXPECT_EXIT(write_until_interrupted(), testing::KilledBySignal(SIGINT), "");
  EXPECT_TRUE(fs::is_empty(folder.path()));
}

}  // namespace
}  // namespace uctrace::test
