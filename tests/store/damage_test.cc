// A damaged dump gets a message that names the cause, and costs no more than it must.
#include <gmock/gmock.h>
#include <sys/stat.h>

#include "store/format/section_file.h"
#include "store/format/texts.h"
#include "store/store.h"
#include "tests/support/files.h"
#include "tests/support/sample_rank.h"

namespace uctrace::test {
namespace {

namespace fs = std::filesystem;
using recorder::Parts;
using store::SectionKind;
using testing::AllOf;
using testing::ElementsAre;
using testing::HasSubstr;

constexpr char kTables[] = "schedule_tracer_mpi.bin";
constexpr char kUct[] = "schedule_tracer_uct.bin";
constexpr char kManifest[] = "manifest.json";

// A job of three ranks, of which rank 1 gets damaged.
class Damage : public testing::Test {
 protected:
  Damage() {
    for (const int rank : {0, 2, 1}) directory_ = SampleRank(rank, 3).Publish(work_.path());
  }

  std::string Read(const char* name) const { return ReadFile(directory_ / name); }

  // Anew, because some file systems sync a file that is overwritten.
  void Write(const char* name, const std::string& bytes) const {
    fs::remove(directory_ / name);
    WriteFile(directory_ / name, bytes);
  }

  void Replace(const char* name, const std::string& from, const std::string& to) const {
    std::string bytes = Read(name);
    Write(name, bytes.replace(bytes.find(from), from.size(), to));
  }

  // Returns the problems, one to a line.
  std::string Load(Parts parts = Parts::kTablesAndRings) {
    const Result<store::Catalog> catalog = store::Scan({work_.path()});
    EXPECT_EQ(catalog->jobs.size(), 1);
    job_ = *store::LoadJob(catalog->jobs.at(0), {parts});
    std::string text;
    for (const auto& problems : {catalog->problems, job_.problems}) {
      for (const model::Problem& problem : problems) {
        text += problem.path + ": " + problem.message + "\n";
      }
    }
    return text;
  }

  std::vector<int> Ranks() const {
    std::vector<int> ranks;
    ranks.reserve(job_.processes.size());
    for (const model::Process& process : job_.processes) ranks.push_back(process.rank);
    return ranks;
  }

  void ExpectRankLost(const std::string& cause) {
    EXPECT_THAT(Load(), AllOf(HasSubstr(directory_), HasSubstr(cause)));
    EXPECT_THAT(Ranks(), ElementsAre(0, 2));
  }

  ScratchDirectory work_;
  fs::path directory_;
  model::Job job_;
};

TEST_F(Damage, TruncatedAtAnyLength) {
  const std::string whole = Read(kTables);
  for (size_t length = 0; length < whole.size(); length += 1 + length / 16) {
    Write(kTables, whole.substr(0, length));
    ASSERT_THAT(Load(), HasSubstr("schedule_tracer_mpi.bin: truncated")) << length;
    ASSERT_THAT(Ranks(), testing::IsSupersetOf({0, 2}));
  }
}

TEST_F(Damage, Foreign) {
  Write(kTables, "%PDF-1.7");
  ExpectRankLost("not a uctrace dump");
}

TEST_F(Damage, Missing) {
  fs::remove(directory_ / kTables);
  ExpectRankLost("No such file");
}

TEST_F(Damage, APipeInPlaceOfAFile) {
  fs::remove(directory_ / kTables);
  ASSERT_EQ(mkfifo((directory_ / kTables).c_str(), 0600), 0);
  ExpectRankLost("not a regular file");
}

TEST_F(Damage, Newer) {
  Replace(kTables, "UCTDUMP\n\x02", "UCTDUMP\n\x03");
  ExpectRankLost("format 3 needs a newer uctrace");
  Replace(kManifest, "\"major\": 2", "\"major\": 4");
  ExpectRankLost("format 4 needs a newer uctrace");
}

TEST_F(Damage, ANewerMinorVersionWithMoreInItIsNone) {
  Replace(kManifest, "\"minor\": " + std::to_string(store::kDumpFormatMinor),
          "\"minor\": 7, \"more\": [1]");
  const auto file = store::SectionFile::Open(directory_ / kUct);
  Write(kUct, *store::EncodeSectionFile(
                  file->dump_id(), {{SectionKind{99}, "more"},
                                    {SectionKind::kRecords, *file->Read(SectionKind::kRecords)}}));
  EXPECT_EQ(Load(), "");
  EXPECT_EQ(job_.processes.at(1).events.size(), 10);
}

TEST_F(Damage, ToTheManifestCostsNothing) {
  const std::string whole = Read(kManifest);
  std::string bad_rank = whole;
  bad_rank.replace(whole.find("\"rank\": 1"), 9, "\"rank\": -7");
  const std::pair<std::string, const char*> cases[] = {
      {whole.substr(0, 200), "truncated"},
      {"", "truncated"},
      {"<html>", "not JSON"},
      {R"({"name": "x"})", "not a uctrace manifest"},
      {"[1e999]", "out of range"},
      {std::string(500'000, '['), "truncated"},
      {bad_rank, "\"rank\" is missing"},
      {std::string(2 << 20, ' '), "too large"}};
  for (const auto& [text, cause] : cases) {
    Write(kManifest, text);
    EXPECT_THAT(Load(), AllOf(HasSubstr(kManifest), HasSubstr(cause)));
    EXPECT_THAT(Ranks(), ElementsAre(0, 1, 2));
  }
}

TEST_F(Damage, ToOneLayersFileCostsOnlyItsRecords) {
  Write(kUct, Read(kUct).substr(0, 70));
  for (const Parts parts : {Parts::kTables, Parts::kTablesAndRings}) {
    EXPECT_THAT(Load(parts), AllOf(HasSubstr("uct.bin: truncated"), HasSubstr("uct records")));
    EXPECT_EQ(job_.problems.at(0).rank, 1);
  }
  EXPECT_EQ(job_.processes.at(1).events.size(), 7);
  EXPECT_EQ(job_.processes.at(1).traffic.at(0).count, 3);
}

TEST_F(Damage, AFileOfAnotherDumpIsNotMixedIn) {
  const ScratchDirectory elsewhere;
  Write(kUct, ReadFile(SampleRank(2, 3).Publish(elsewhere.path()) / kUct));
  EXPECT_THAT(Load(), HasSubstr("belongs to another dump"));
}

TEST_F(Damage, ToTheNewestDumpFallsBackOnAnEarlierOneAndSaysSo) {
  SampleRank(1, 3).Publish(work_.path(), {.time = SegmentBuilder::kStartTime + 1});
  Write(kTables, "");
  EXPECT_THAT(Load(), AllOf(HasSubstr("truncated"), HasSubstr("using the earlier dump")));
  EXPECT_EQ(job_.processes.at(1).dump.time, SegmentBuilder::kStartTime + 1);
}

TEST_F(Damage, ToTheOnlyDumpIsAnErrorThatNamesIt) {
  Write(kTables, "other");
  const auto job = store::LoadJob(store::Scan({directory_})->jobs.at(0), {});
  ASSERT_FALSE(job);
  EXPECT_THAT(job.error().message, AllOf(HasSubstr(directory_), HasSubstr("not a uctrace dump")));
}

TEST_F(Damage, SeededInTheFilesIsReportedOrChangesNothing) {
  Load();
  const std::string sound = Inspect(job_.processes.at(1));
  for (const char* name : {kTables, kUct}) {
    const std::string whole = Read(name);
    for (uint64_t seed = 0; seed < 500; ++seed) {
      std::mt19937_64 random(seed);
      Write(name, Mutated(whole, random));
      const auto process = store::LoadProcess(directory_, Parts::kTablesAndRings);
      if (!process || !process->dump.notes.empty()) continue;
      ASSERT_EQ(Inspect(*process), sound) << name << ", seed " << seed;
    }
    Write(name, whole);
  }
}

TEST_F(Damage, SeededInTheManifestSparesTheOtherRanks) {
  const std::string whole = Read(kManifest);
  for (uint64_t seed = 0; seed < 300; ++seed) {
    std::mt19937_64 random(seed);
    Write(kManifest, Mutated(whole, random));
    const Result<store::Catalog> catalog = store::Scan({work_.path()});
    size_t loaded = 0;
    for (const store::JobEntry& job : catalog->jobs) {
      loaded += store::LoadJob(job, {})->processes.size();
    }
    ASSERT_EQ(loaded, 3) << "seed " << seed;
  }
}

// Checksums keep chance away from the decoders, but not a writer with a bug.
TEST_F(Damage, SeededBeneathTheChecksumsIsSurvived) {
  const auto file = store::SectionFile::Open(directory_ / kTables);
  std::vector<store::Section> whole;
  for (const auto kind : {SectionKind::kTables, SectionKind::kDump, SectionKind::kRecords}) {
    whole.push_back({kind, *file->Read(kind)});
  }
  const uint64_t memory = PeakMemoryBytes();
  int loaded = 0;
  for (uint64_t seed = 0; seed < 3000; ++seed) {
    SCOPED_TRACE(seed);
    std::mt19937_64 random(seed);
    std::vector<store::Section> sections = whole;
    std::string& bytes = sections[seed % 4 % 3].bytes;
    bytes = Mutated(bytes, random);
    Write(kTables, *store::EncodeSectionFile(file->dump_id(), sections));
    const auto process = store::LoadProcess(directory_, Parts::kTablesAndRings);
    if (!process) continue;
    ++loaded;
    ASSERT_NO_THROW(Inspect(*process));
    ASSERT_THAT(store::RecordText(*process, {"mpi", Layer::kMpi}), HasSubstr(" mpi record"));
    ASSERT_THAT(store::StackcoreText(*process, ""), HasSubstr("\n[maps]\n"));
  }
  EXPECT_THAT(loaded, AllOf(testing::Gt(500), testing::Lt(2900)));
  EXPECT_LT(PeakMemoryBytes() - memory, 512 << 20);
}

}  // namespace
}  // namespace uctrace::test
