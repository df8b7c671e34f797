#include "symbols/resolver.h"

#include <gmock/gmock.h>
#include <sys/stat.h>

#include <random>

#include "tests/symbols/crash_test.h"

namespace uctrace::symbols {
namespace {

namespace fs = std::filesystem;
using testing::ElementsAre;
using testing::HasSubstr;
using testing::IsEmpty;

class Resolving : public CrashTest {
 protected:
  void Record(const std::string& build = "optimized") {
    Install(build);
    Crash("fault");
    UnwindStack();
  }

  // Resolves from scratch.
  std::vector<std::string> Resolve(const std::vector<fs::path>& symbol_paths = {}) {
    Forget();
    problems_ = Resolver(symbol_paths).Resolve(process_);
    return Places();
  }

  void Forget() {
    for (model::Frame& frame : process_.dump.stacks[0].frames) frame.locations.clear();
  }

  static void Tool(const test::Argv& argv) {
    const test::Outcome outcome = test::RunCommand(argv);
    ASSERT_TRUE(outcome.ok()) << outcome;
  }

  // Moves all symbols from the binary to `debug_file`.
  void Split(const fs::path& debug_file) {
    fs::create_directories(debug_file.parent_path());
    Tool({"objcopy", "--only-keep-debug", "--compress-debug-sections", binary_, debug_file});
    Tool({"strip", binary_});
  }

  const std::string& build_id() const {
    return process_.modules.at(stack().frames[0].module).build_id;
  }

  const fs::path symbols_ = scratch_ / "symbols";
  std::vector<std::string> problems_;
};

TEST_F(Resolving, FillsInCallSites) {
  Record();
  process_.sites.push_back({.frame = {.pc = stack().frames[1].pc}});
  process_.sites.push_back({.frame = {.pc = 0x1000}});
  EXPECT_THAT(Resolver().Resolve(process_), IsEmpty());

  const model::Frame& site = process_.sites[1].frame;
  EXPECT_EQ(process_.modules.at(site.module).path, binary_);
  ASSERT_EQ(site.locations.size(), 1);
  EXPECT_EQ(site.locations[0].function, kCrash);
  EXPECT_EQ(site.locations[0].line, test::MarkedLine(site.locations[0].file, "crash-fault"));
  EXPECT_TRUE(fs::path(site.locations[0].file).is_absolute());
  EXPECT_EQ(process_.sites[0].frame.module, -1);
  EXPECT_EQ(process_.sites[2].frame.module, -1);
}

TEST_F(Resolving, NeedsNoAddressRangeSection) {
  Record();
  Tool({"objcopy", "--remove-section", ".debug_aranges", binary_});
  EXPECT_EQ(Resolve(), FaultPlaces());
}

TEST_F(Resolving, FallsBackToSymbolsAndThenToNothing) {
  Record();
  Tool({"strip", "--strip-debug", binary_});
  EXPECT_THAT(Resolve(), ElementsAre("victim::Fault(int)", kCrash, "main", "_start"));
  Tool({"strip", binary_});
  EXPECT_THAT(Resolve(), IsEmpty());
  EXPECT_THAT(problems_, IsEmpty());
}

TEST_F(Resolving, AddsLinesToWhatTheDumpKnew) {
  Record();
  fs::create_directory(symbols_);
  fs::copy_file(binary_, symbols_ / "my app");
  Tool({"strip", "--strip-debug", binary_});
  const std::vector<std::string> names = Resolve();

  Tool({"strip", binary_});
  Resolver().Resolve(process_);
  EXPECT_EQ(Places(), names);
  Resolver({symbols_}).Resolve(process_);
  EXPECT_EQ(Places(), FaultPlaces());
}

TEST_F(Resolving, FindsDebugFilesBelowASymbolPath) {
  Record();
  const fs::path debug_file = scratch_ / "unrelated name";
  Split(debug_file);
  fs::remove(binary_);
  for (const fs::path& place :
       {fs::path(".build-id") / build_id().substr(0, 2) / (build_id().substr(2) + ".debug"),
        fs::path("my app"), fs::path("my app.debug"), binary_.relative_path()}) {
    fs::remove_all(symbols_);
    test::WriteFile(symbols_ / place, test::ReadFile(debug_file));
    EXPECT_EQ(Resolve({"/nonexistent", symbols_}), FaultPlaces()) << place;
    EXPECT_THAT(problems_, IsEmpty());
  }
  EXPECT_EQ(Resolve({debug_file}), FaultPlaces());
}

TEST_F(Resolving, FollowsADebugLinkOnlyToTheRightFile) {
  for (const char* build : {"optimized", "no_build_id"}) {
    Record(build);
    const fs::path debug_file = scratch_ / ".debug/linked";
    Split(debug_file);
    Tool({"objcopy", "--add-gnu-debuglink", debug_file, binary_});
    EXPECT_EQ(Resolve(), FaultPlaces()) << build;

    Tool({"objcopy", "--remove-section", ".note.gnu.build-id", test::TestProgram("victim_plain"),
          debug_file});
    EXPECT_THAT(Resolve(), IsEmpty()) << build;
  }
}

TEST_F(Resolving, ReadsWhatDwzMovedToASharedFile) {
  Record();
  const fs::path shared = scratch_ / "shared.debug";
  fs::copy_file(binary_, scratch_ / "twin");
  Tool({"dwz", "--multifile", shared, binary_, scratch_ / "twin"});
  EXPECT_EQ(Resolve(), FaultPlaces());

  fs::remove(shared);
  ASSERT_EQ(mkfifo(shared.c_str(), 0600), 0);
  EXPECT_THAT(Resolve(), ElementsAre("victim::Fault(int)", kCrash, "main", "_start"));
}

TEST_F(Resolving, RefusesARebuiltBinary) {
  Record();
  Install("plain");
  EXPECT_THAT(Resolve(), IsEmpty());
  EXPECT_THAT(problems_, ElementsAre(testing::AllOf(HasSubstr("my app is not the file that ran"),
                                                    HasSubstr(build_id()))));
}

TEST_F(Resolving, NoticesThatAnOpenedFileWasOverwritten) {
  Record();
  Resolver resolver;
  EXPECT_THAT(resolver.Resolve(process_), IsEmpty());
  Forget();
  test::WriteFile(binary_, "");
  EXPECT_THAT(resolver.Resolve(process_), ElementsAre(HasSubstr("is not an ELF file")));
}

TEST_F(Resolving, NamesWhatLiesThereInsteadOfTheBinary) {
  Record();
  fs::remove(binary_);
  Resolve();
  EXPECT_THAT(problems_, ElementsAre(binary_.string() + " is missing"));

  ASSERT_EQ(mkfifo(binary_.c_str(), 0600), 0);
  Resolve({scratch_.path()});
  EXPECT_THAT(problems_, ElementsAre(binary_.string() + " is not a regular file"));
}

TEST_F(Resolving, KeepsOtherModulesWhenOneIsDamaged) {
  Record();
  const std::string whole = test::ReadFile(binary_);
  const model::Frame& in_libc = stack().frames.end()[-2];
  std::mt19937 random(1);
  Resolver resolver;
  for (size_t round = 0; round < 100; ++round) {
    std::string damaged = round % 4 ? whole : whole.substr(0, random() % whole.size() + 1);
    for (int i = 0; i < 200; ++i) damaged[random() % damaged.size()] = static_cast<char>(random());
    fs::remove(binary_);
    test::WriteFile(binary_, damaged);
    Forget();
    resolver.Resolve(process_);
    ASSERT_THAT(in_libc.locations.at(0).function, HasSubstr("__libc_start_main"));
  }
}

}  // namespace
}  // namespace uctrace::symbols
