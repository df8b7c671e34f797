// MPICH's relatives, which run its programs under launchers and over networks of their own.
#include <gmock/gmock.h>

#include "tests/daemon/fixture.h"
#include "tests/diagnose/case.h"
#include "tests/support/ask.h"
#include "tests/support/product.h"

namespace uctrace::test {
namespace {

namespace fs = std::filesystem;
using testing::HasSubstr;
using testing::Not;

const Case kDeadlock = {"messages", "wrong_tag", "deadlock", {0, 1}, "rank 0 expects tag 8"};
const Case kCrash = {"endings", "null_pointer", "crash", {2}, "died of SIGSEGV at address 0x0"};
const Case kError = {"endings", "bad_rank", "mpi-error", {1}, "dest=3"};

class Relatives : public IsolatedTest, public testing::WithParamInterface<std::string> {
 protected:
  void SetUp() override {
    const fs::path root = fs::path(UCTRACE_STACKS) / GetParam();
    if (!fs::exists(root / "bin/mpiexec")) {
      GTEST_SKIP() << "this stack is not installed; see scripts/newer-stacks";
    }
    // Debian gives MPICH's library a name of its own.
    const fs::path renamed = fs::absolute("lib");
    fs::create_directory(renamed);
    fs::create_symlink(root / "lib/libmpi.so.12", renamed / "libmpich.so.12");
    const std::string lib = root / "lib";
    mpi_.launcher = {"env",
                     "LD_LIBRARY_PATH=" + renamed.string() + ":" + lib,
                     "I_MPI_ROOT=" + root.string(),
                     "I_MPI_HYDRA_BOOTSTRAP=fork",
                     "FI_PROVIDER_PATH=" + lib,
                     "FI_PROVIDER=tcp",
                     root / "bin/mpiexec"};
  }

  Argv Rank(const Case& one, const char* variant = "faulty") const {
    return {mpi_.Program("verdict_" + one.program), one.name, variant};
  }

  Mpi mpi_ = Mpich();
};

TEST_P(Relatives, HaveTheirDeadlockDiagnosedWithRunInsideTheLauncher) {
  const BackgroundCommand job(RecordedJob(work(), mpi_, Placement::kInside, kRanks, Rank(kDeadlock),
                                          {"--stall-timeout", "1"}));
  AwaitLiveVerdict(work(), kDeadlock);
  EXPECT_EQ(Ask({"list", work()}).at("jobs").size(), 1);
}

TEST_P(Relatives, AreTwoJobsUnderOneRun) {
  const Argv launch = mpi_.Launch(kRanks, Rank(kError, "sound"));
  RunCommand(Recorded(work(), Concat({{"sh", "-c", R"("$@" && "$@")", "sh"}, launch})));
  EXPECT_EQ(Ask({"list", work()}).at("jobs").size(), 2);
  const Outcome said = Ctl({"diagnose", work()});
  EXPECT_THAT(said.out, HasSubstr("Healthy"));
  EXPECT_THAT(said.out + said.err, Not(HasSubstr("UCX"))) << "libfabric is no lack";
}

TEST_P(Relatives, HaveTheirFailingCallNamed) {
  RunCommand(RecordedJob(work(), mpi_, Placement::kAround, kRanks, Rank(kError)));
  ExpectFinding(DiagnoseWork(work()), kError, kError.kind);
}

TEST_P(Relatives, HaveTheirCrashDiagnosedUnderABarePreload) {
  RunCommand(mpi_.Launch(
      kRanks, Concat({{"env", "LD_PRELOAD=" + AgentPath(), "UCTRACE_WORK_PATH=" + work().string()},
                      Rank(kCrash)})));
  ExpectFinding(DiagnoseWork(work()), kCrash, kCrash.kind);
}

class IntelMpi : public Relatives {};

// The provider asks only sysfs for an adapter, and UCX then takes shared memory.
TEST_P(IntelMpi, GivesAllThreeLayersOverItsMlxProvider) {
  const fs::path adapter = "class/infiniband/mlx5_0";
  WriteFile(adapter / "device/vendor", "0x15b3\n");
  WriteFile(adapter / "ports/1/state", "4: ACTIVE\n");
  WriteFile(adapter / "ports/1/rate", "100 Gb/sec (4X EDR)\n");
  fs::create_directory("class/net");
  mpi_.launcher.insert(mpi_.launcher.end() - 1,
                       {"FI_PROVIDER=mlx", "I_MPI_FABRICS=ofi", "UCX_TLS=self,sm", "unshare", "-m",
                        "sh", "-c", R"(mount --bind class /sys/class && exec "$@")", "sh"});
  RunCommand(RecordedJob(work(), mpi_, Placement::kAround, kRanks, Rank(kDeadlock, "sound")));
  EXPECT_EQ(DiagnoseWork(work()).verdict, "healthy");
  const std::string events = Ctl({"events", work(), "--rank", "1", "--last", "1000"}).out;
  EXPECT_THAT(events, testing::ContainsRegex("uct_ep_am_.* MPI_[A-Za-z]+ > ucp_tag_send_nb"));
}

INSTANTIATE_TEST_SUITE_P(, IntelMpi, testing::Values("impi"),
                         [](const auto& stack) { return stack.param; });
INSTANTIATE_TEST_SUITE_P(, Relatives, testing::Values("impi", "mvapich"),
                         [](const auto& stack) { return stack.param; });

}  // namespace
}  // namespace uctrace::test
