// What is wrong gets a message that names the cause, and costs neither the job nor the other ranks.
#include <gmock/gmock.h>
#include <sys/mount.h>

#include <functional>
#include <set>

#include "tests/e2e/ending_job.h"
#include "tests/support/ask.h"

namespace uctrace::test {
namespace {

namespace fs = std::filesystem;
using nlohmann::json;
using testing::AllOf;
using testing::HasSubstr;

constexpr char kTables[] = "schedule_tracer_mpi.bin";
constexpr char kManifest[] = "manifest.json";

Argv NormalJob(const fs::path& work, Placement placement = Placement::kAround) {
  return RecordedJob(work, Mpich(), placement, 2, {Mpich().Program("ending"), "normal"});
}

// The ranks of which a reading command's answer speaks.
std::set<int> RanksIn(const std::string& command, const json& answer) {
  std::set<int> ranks;
  if (command == "stack") {
    for (const json& group : answer.at("stacks")) {
      for (const int rank : group.at("ranks")) ranks.insert(rank);
    }
    return ranks;
  }
  for (const json& row : answer.at(command == "stats" ? "calls" : command)) {
    ranks.insert(row.at("rank").get<int>());
  }
  return ranks;
}

class DamagedDump : public IsolatedTest {
 protected:
  void SetUp() override {
    const Outcome job = RunCommand(NormalJob(work()));
    ASSERT_TRUE(job.ok()) << job;
    directory_ = DumpsOf(work(), 1, "exit").at(0).at("directory").get<std::string>();
  }

  // Changes a file of rank 1.
  void Damage(const char* name, const std::function<void(std::string&)>& change) {
    std::string bytes = ReadFile(directory_ / name);
    change(bytes);
    WriteFile(directory_ / name, bytes);
  }

  void ExpectShown(const std::set<int>& ranks, const char* name, const std::string& cause) {
    for (const std::string command : {"events", "stack", "stats"}) {
      SCOPED_TRACE(command);
      const Outcome job = Ctl({command, work(), "--format", "json"});
      ASSERT_TRUE(job.ok()) << job;
      EXPECT_THAT(job.err, AllOf(HasSubstr(directory_), HasSubstr(name), HasSubstr(cause)));
      EXPECT_EQ(RanksIn(command, json::parse(job.out)), ranks);

      const Outcome alone = Ctl({command, directory_});
      EXPECT_EQ(alone.exit_code, ranks.contains(1) ? 0 : 1) << alone;
      EXPECT_THAT(alone.err, HasSubstr(cause));
    }
  }

 private:
  fs::path directory_;
};

TEST_F(DamagedDump, Truncated) {
  const auto truncate = [](std::string& bytes) { bytes.resize(200); };
  Damage(kManifest, truncate);
  ExpectShown({0, 1}, kManifest, "truncated");
  Damage(kTables, truncate);
  ExpectShown({0}, kManifest, "truncated");
}

TEST_F(DamagedDump, Foreign) {
  const auto replace = [](std::string& bytes) { bytes = R"({"name": "another tool's"})"; };
  Damage(kTables, replace);
  ExpectShown({0}, kTables, "not a uctrace dump");
  Damage(kManifest, replace);
  ExpectShown({0}, kManifest, "not a uctrace manifest");
}

TEST_F(DamagedDump, Newer) {
  Damage(kTables, [](std::string& bytes) { bytes.at(8) = 99; });  // The version follows the magic.
  ExpectShown({0}, kTables, "format 99 needs a newer uctrace");
  Damage(kManifest, [](std::string& bytes) {
    json manifest = json::parse(bytes);
    manifest.at("version").at("major") = 99;
    bytes = manifest.dump();
  });
  ExpectShown({0}, kManifest, "format 99 needs a newer uctrace");
}

class BadSetUp : public IsolatedTest, public testing::WithParamInterface<Placement> {
 protected:
  // Returns what the job and `run` wrote to stderr.
  static std::string RunUnharmed(const fs::path& work, const CommandOptions& options = {}) {
    const Outcome job = RunCommand(NormalJob(work, GetParam()), options);
    EXPECT_TRUE(job.ok()) << job;
    EXPECT_EQ(job.out, "sending\n");
    return job.err;
  }
};

// Permissions would not stop root.
TEST_P(BadSetUp, AReadOnlyWorkPath) {
  fs::create_directory(work());
  ASSERT_EQ(mount("tmpfs", work().c_str(), "tmpfs", MS_RDONLY, nullptr), 0);
  EXPECT_THAT(RunUnharmed(work()), AllOf(HasSubstr(work()), HasSubstr("Read-only file system")));
  EXPECT_EQ(umount2(work().c_str(), MNT_DETACH), 0);
}

TEST_P(BadSetUp, AWorkPathBelowAFile) {
  WriteFile(work(), "mine");
  EXPECT_THAT(RunUnharmed(work() / "below"),
              AllOf(HasSubstr(work()), HasSubstr("Not a directory")));
  EXPECT_EQ(ReadFile(work()), "mine");
}

TEST_P(BadSetUp, NonsenseInASetting) {
  for (const std::string name :
       {"UCTRACE_BUFFER_SIZE", "UCTRACE_RECORD_NUM", "UCTRACE_STALL_TIMEOUT"}) {
    const fs::path path = work() / name;
    EXPECT_THAT(RunUnharmed(path, {.env = {{name, "plenty"}}}),
                testing::ContainsRegex(name + "[^\n]*plenty"));
    EXPECT_EQ(EventDirectories(path, "exit").size(), 2) << name;
  }
}

INSTANTIATE_TEST_SUITE_P(, BadSetUp, testing::Values(Placement::kAround, Placement::kInside),
                         testing::PrintToStringParamName());

}  // namespace
}  // namespace uctrace::test
