#include <dlfcn.h>
#include <gmock/gmock.h>

#include <random>

#include "symbols/machine.h"
#include "symbols/resolver.h"
#include "symbols/unwinder.h"
#include "tests/symbols/crash_test.h"

namespace uctrace::symbols {
namespace {

using testing::ElementsAre;
using testing::EndsWith;
using testing::HasSubstr;
using testing::IsEmpty;

class Unwinder : public CrashTest, public testing::WithParamInterface<const char*> {
 protected:
  void SetUp() override { Install(GetParam()); }

  std::vector<std::string> Trace() {
    UnwindStack();
    Resolver().Resolve(process_);
    return Places();
  }
};

TEST_P(Unwinder, FollowsAFaultToTheOutermostFrame) {
  Crash("fault");
  EXPECT_EQ(Trace(), FaultPlaces());
  EXPECT_EQ(stack().cut_short, "");
  EXPECT_FALSE(stack().frames[0].is_return_address);
}

// The call is its function's last instruction, so the return address belongs to the next function.
TEST_P(Unwinder, PassesThroughTheCLibraryAndACallThatNeverReturns) {
  Crash("abort");
  EXPECT_THAT(Trace(), ElementsAre(At("victim::Abort()", "abort"), At(kCrash, "crash-abort"),
                                   At("main", "main"), "_start"));
  EXPECT_THAT(process_.modules.at(stack().frames[0].module).path, HasSubstr("libc"));
}

TEST_P(Unwinder, FindsTheCallerOfABadFunctionPointer) {
  for (const char* how : {"null-call", "wild-call", "data-call"}) {
    Crash(how);
    EXPECT_THAT(Trace(), ElementsAre(At("victim::CallPointer()", "call-pointer"),
                                     At(kCrash, "crash-call"), At("main", "main"), "_start"))
        << how;
  }
}

TEST_P(Unwinder, InventsNoCallerForAWildJump) {
  Crash("fault");
  // A pointer to code on top of the stack, but not one that a call left.
  const uint64_t code = thread_.registers[machine::kPc];
  std::memcpy(&window_.at(thread_.registers[machine::kSp] - window_start_), &code, sizeof code);
  thread_.registers[machine::kPc] = 0x1000;
  if (machine::kLink >= 0) thread_.registers.at(machine::kLink) = code;
  UnwindStack();
  EXPECT_EQ(stack().frames.size(), 1);
  EXPECT_THAT(stack().cut_short, HasSubstr("no known file"));
}

TEST_P(Unwinder, CrossesASignalFrame) {
  Crash("handler");
  EXPECT_THAT(Trace(),
              ElementsAre(At("victim::Store(int)", "store"), At("victim::Fault(int)", "fault"),
                          At("victim::Handler(int)", "handler"), At("victim::Trap()", "trap"),
                          At(kCrash, "crash-trap"), At("main", "main"), "_start"));
}

TEST_P(Unwinder, FollowsAnotherThreadToItsStart) {
  Crash("thread");
  EXPECT_THAT(Trace(), testing::Contains(EndsWith(At("", "thread"))));
  EXPECT_EQ(stack().cut_short, "");
}

TEST_P(Unwinder, LeavesTheVdso) {
  Crash("vdso");
  EXPECT_EQ(Trace().at(0), At("victim::FaultInVdso()", "vdso"));
  EXPECT_EQ(process_.modules.at(stack().frames[0].module).path, "[vdso]");
  EXPECT_EQ(stack().cut_short, "");
}

TEST_P(Unwinder, CapsAnOverflowedStack) {
  Crash("overflow");
  const std::vector<std::string> places = Trace();
  ASSERT_EQ(places.size(), kMaxFrames);
  EXPECT_THAT(std::vector(places.begin() + 1, places.end()),
              testing::Each(At("victim::Recurse(int)", "recurse")));
  EXPECT_THAT(stack().cut_short, HasSubstr("256 frames"));
}

TEST_P(Unwinder, SaysWhereTheCapturedStackEnds) {
  Crash("overflow");
  window_.resize(4096);
  UnwindStack();
  EXPECT_GT(stack().frames.size(), 1);
  EXPECT_THAT(stack().cut_short, HasSubstr("not captured"));
}

TEST_P(Unwinder, DoesNotTakeAZeroedStackForAWholeOne) {
  Crash("abort");
  window_.assign(window_.size(), '\0');
  UnwindStack();
  EXPECT_THAT(stack().cut_short, HasSubstr("damaged"));
}

TEST_P(Unwinder, StopsAtAFileThatIsGoneOrRebuilt) {
  Crash("abort");
  Install("no_build_id");
  UnwindStack();
  EXPECT_EQ(process_.modules.at(stack().frames.back().module).path, binary_);
  EXPECT_THAT(stack().cut_short, HasSubstr("my app is not the file that ran"));

  std::filesystem::remove(binary_);
  UnwindStack();
  EXPECT_THAT(stack().cut_short, HasSubstr("my app is missing"));
}

TEST_P(Unwinder, NeverCallsAScrambledStackWhole) {
  Crash("overflow");
  std::mt19937_64 random(1);
  const uint64_t code = thread_.registers[machine::kPc];
  for (int round = 0; round < 100; ++round) {
    for (size_t offset = 0; offset < window_.size(); offset += sizeof(uint64_t)) {
      const uint64_t words[] = {code + random() % 64, window_start_ + random() % 8192, random()};
      std::memcpy(&window_[offset], &words[random() % 3], sizeof(uint64_t));
    }
    UnwindStack();
    EXPECT_LE(stack().frames.size(), kMaxFrames);
    EXPECT_NE(stack().cut_short, "");
  }
}

INSTANTIATE_TEST_SUITE_P(, Unwinder, testing::Values("plain", "optimized"),
                         [](const auto& build) { return build.param; });

using PartialRegisters = CrashTest;

TEST_F(PartialRegisters, SufficeAlsoWhereAFramePointerIsNeeded) {
  thread_.known_registers = uint64_t{1} << machine::kSp | uint64_t{1} << machine::kPc;
  Install("optimized");
  Crash("overflow");
  UnwindStack();
  EXPECT_EQ(stack().frames.size(), kMaxFrames);

  Install("plain");
  Crash("fault");
  UnwindStack();
  const std::vector<model::Frame> recovered = stack().frames;
  thread_.known_registers = ~uint64_t{0};
  UnwindStack();
  EXPECT_GT(recovered.size(), 1);
  EXPECT_TRUE(
      std::ranges::equal(recovered, stack().frames, {}, &model::Frame::pc, &model::Frame::pc));
}

using MappedModules = CrashTest;

TEST_F(MappedModules, AreAddedOnce) {
  Install("plain");
  Crash("fault");
  const size_t count = process_.modules.size();
  AddMappedModules(test::ReadFile(scratch_ / "maps") + "garbage\n\n1-", process_.modules);
  EXPECT_EQ(process_.modules.size(), count);
}

TEST_F(MappedModules, SupersedeOneThatWasUnloaded) {
  Install("plain");
  Crash("fault");
  const uint64_t pc = thread_.registers[machine::kPc];
  std::vector<model::Module> modules = {{"/unloaded.so", "abcd", 0, pc - 65536, pc + 65536}};
  AddMappedModules(test::ReadFile(scratch_ / "maps"), modules);
  EXPECT_EQ(modules.at(FindModule(modules, pc)).path, binary_);
}

TEST_F(MappedModules, DoNotTakeAnotherFileAtTheSamePath) {
  Install("plain");
  Crash("fault");
  std::filesystem::rename(binary_, scratch_ / "keeps its inode in use");
  Install("optimized");
  std::vector<model::Module> modules;
  AddMappedModules(test::ReadFile(scratch_ / "maps"), modules);
  const model::Module& module = modules.at(FindModule(modules, thread_.registers[machine::kPc]));
  EXPECT_THAT(module.path, EndsWith("my app (replaced)"));
  EXPECT_THAT(module.build_id, IsEmpty());
}

TEST(Libunwind, LeavesExceptionsToLibgcc) {
  ASSERT_NE(dlopen("libunwind.so.8", RTLD_NOW | RTLD_NOLOAD), nullptr);
  Dl_info owner{};
  // Past this program, in which a sanitizer may have a wrapper.
  ASSERT_NE(dladdr(dlsym(RTLD_NEXT, "_Unwind_RaiseException"), &owner), 0);
  EXPECT_THAT(owner.dli_fname, HasSubstr("libgcc_s"));
}

}  // namespace
}  // namespace uctrace::symbols
