// What other tests take on trust: that they are isolated, and that their MPI jobs use UCX.
#include <gmock/gmock.h>
#include <net/if.h>

#include <csignal>

#include "tests/support/command.h"
#include "tests/support/mpi.h"

namespace uctrace::test {
namespace {

TEST(Command, ReportsOutputEnvironmentAndEnd) {
  const Outcome exited = RunCommand({"sh", "-c", "cat; echo $A ${HOME-none} >&2; exit 3"},
                                    {.env = {{"A", "a"}, {"HOME", std::nullopt}}, .input = "in"});
  EXPECT_EQ(exited.exit_code, 3);
  EXPECT_EQ(exited.out, "in");
  EXPECT_EQ(exited.err, "a none\n");
  EXPECT_EQ(RunCommand({"sh", "-c", "kill -TERM $$"}).signal, SIGTERM);
}

TEST(Command, ThrowsAtItsDeadline) {
  EXPECT_THROW(RunCommand({"sleep", "1000"}, {.deadline = std::chrono::seconds(1)}),
               std::runtime_error);
}

class Isolation : public IsolatedTest {};

TEST_F(Isolation, LeavesOnlyLoopbackAndEmptySharedMemory) {
  struct if_nameindex* interfaces = if_nameindex();
  EXPECT_STREQ(interfaces[0].if_name, "lo");
  if_freenameindex(interfaces);
  EXPECT_EQ(ReadFile("/proc/net/route").find("\t00000000\t"), std::string::npos);
  EXPECT_TRUE(std::filesystem::is_empty("/dev/shm"));
  EXPECT_TRUE(std::filesystem::is_empty("/run"));
}

TEST(IsolatedTestEnd, EndsDetachedProcesses) {
  struct Detaching : IsolatedTest {
    void TestBody() override {}
  };
  pid_t detached = 0;
  {
    const Detaching test;
    detached = std::stoi(RunCommand({"sh", "-c", "setsid sleep 1000 & echo $!"}).out);
    ASSERT_EQ(kill(detached, 0), 0);
  }
  EXPECT_EQ(kill(detached, 0), -1);
}

class Launch : public MpiTest {};

TEST_P(Launch, RunsRanksOverUcx) {
  const Outcome job = RunCommand(mpi().Launch(2, {mpi().Program("uses_ucx")}));
  ASSERT_TRUE(job.ok()) << job;
  EXPECT_EQ(job.out, "ucx ucx ");
}

INSTANTIATE_FOR_EACH_MPI(Launch);

}  // namespace
}  // namespace uctrace::test
