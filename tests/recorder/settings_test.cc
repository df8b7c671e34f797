// What the agent reads from its environment: quantities, and the job that it belongs to.
#include <gmock/gmock.h>

#include "recorder/job_identity.h"
#include "recorder/units.h"
#include "tests/support/mpi.h"
#include "tests/support/product.h"

namespace uctrace::test {
namespace {

using recorder::JobIdentity;
using recorder::ParseDuration;
using recorder::ParseSize;
using recorder::ParseSwitch;

TEST(Units, Sizes) {
  EXPECT_EQ(ParseSize("4096"), 4096);
  EXPECT_EQ(ParseSize("4M"), 4 << 20);
  EXPECT_EQ(ParseSize(" 4 MiB\n"), 4 << 20);
  EXPECT_EQ(ParseSize("1.5g"), 3 << 29);
  EXPECT_EQ(ParseSize("2TB"), uint64_t{2} << 40);
  for (const char* bad : {"", "M", "-1", "4 MM", "1.2.3", "0x10", "1e3", "4,5M", "99999999999T"}) {
    EXPECT_EQ(ParseSize(bad), std::nullopt) << bad;
  }
  EXPECT_EQ(ParseSize(std::string(10000, '9')), std::nullopt);
}

TEST(Units, Durations) {
  constexpr uint64_t kSecond = 1'000'000'000;
  EXPECT_EQ(ParseDuration("0"), 0);
  EXPECT_EQ(ParseDuration("300"), 300 * kSecond);
  EXPECT_EQ(ParseDuration("0.29"), 290'000'000);
  EXPECT_EQ(ParseDuration("250ms"), kSecond / 4);
  EXPECT_EQ(ParseDuration("5m"), 300 * kSecond);
  EXPECT_EQ(ParseDuration("2 H"), 7200 * kSecond);
  EXPECT_EQ(ParseDuration("7 days"), 604800 * kSecond);
  for (const char* bad : {"", ".", "soon", "-5", "nan", "inf", "5 years", "9999999d"}) {
    EXPECT_EQ(ParseDuration(bad), std::nullopt) << bad;
  }
}

TEST(Units, Switches) {
  for (const char* on : {"1", "true", "YES", " on "}) EXPECT_EQ(ParseSwitch(on), true) << on;
  for (const char* off : {"", "0", "False", "no", "off"}) EXPECT_EQ(ParseSwitch(off), false) << off;
  EXPECT_EQ(ParseSwitch("2"), std::nullopt);
}

class Job : public IsolatedTest {
 protected:
  static JobIdentity Identify(const std::map<std::string, std::string>& variables) {
    for (const auto& [name, value] : variables) setenv(name.c_str(), value.c_str(), 1);
    const JobIdentity job = recorder::IdentifyJob();
    for (const auto& [name, value] : variables) unsetenv(name.c_str());
    return job;
  }
};

TEST_F(Job, WithoutALauncherHasNoKeyAndNoRank) {
  const JobIdentity job = Identify({{"SLURM_JOB_ID", "4711"}, {"PMI_FD", "nonsense"}});
  EXPECT_STREQ(job.launcher, "");
  EXPECT_STREQ(job.key, "");
  EXPECT_STREQ(job.name, "4711");
  EXPECT_EQ(job.rank, -1);
}

TEST_F(Job, UnderSrunIsTheStep) {
  const JobIdentity job = Identify({{"SLURM_JOB_ID", "4711"},
                                    {"SLURM_STEP_ID", "2"},
                                    {"SLURM_PROCID", "5"},
                                    {"SLURM_STEP_NUM_TASKS", "8"},
                                    {"PMIX_NAMESPACE", "slurm.pmix.4711.2"}});
  EXPECT_STREQ(job.key, "slurm:4711.2");
  EXPECT_STREQ(job.name, "4711.2");
  EXPECT_EQ(job.rank, 5);
  EXPECT_EQ(job.size, 8);
}

// Slurm starts mpirun's helpers on other nodes as a step, but not mpirun itself.
TEST_F(Job, UnderMpirunInAnAllocationIsTheSameOnAllNodesAndKeepsTheSecret) {
  std::map<std::string, std::string> variables = {
      {"PMIX_NAMESPACE", "1234"},    {"OMPI_MCA_orte_precondition_transports", "5ec2e7-5ec2e7"},
      {"OMPI_COMM_WORLD_SIZE", "8"}, {"OMPI_COMM_WORLD_RANK", "3"},
      {"SLURM_JOB_ID", "4711"},      {"SLURM_PROCID", "1"}};
  const JobIdentity first_node = Identify(variables);
  EXPECT_STREQ(first_node.launcher, "openmpi");
  EXPECT_EQ(first_node.rank, 3);
  EXPECT_THAT(first_node.key, testing::Not(testing::HasSubstr("5ec2e7")));
  variables["SLURM_STEP_ID"] = "0";
  EXPECT_STREQ(Identify(variables).key, first_node.key);
  EXPECT_STREQ(Identify(variables).name, first_node.name);
  variables["OMPI_MCA_orte_precondition_transports"] = "another";
  EXPECT_STRNE(Identify(variables).key, first_node.key);
}

TEST_F(Job, UnderFluxInsideASlurmStepIsFluxs) {
  std::map<std::string, std::string> variables = {
      {"FLUX_JOB_ID", "\u01923ETxsR9H"}, {"FLUX_TASK_RANK", "2"}, {"FLUX_JOB_SIZE", "4"},
      {"SLURM_JOB_ID", "4711"},          {"SLURM_STEP_ID", "0"},  {"SLURM_PROCID", "1"}};
  const JobIdentity job = Identify(variables);
  EXPECT_STREQ(job.launcher, "flux");
  EXPECT_STREQ(job.name, "f3ETxsR9H \u01923ETxsR9H 4711");
  EXPECT_EQ(job.rank, 2);
  EXPECT_EQ(job.size, 4);
  variables["FLUX_TASK_RANK"] = variables["SLURM_PROCID"] = "3";
  EXPECT_STREQ(Identify(variables).key, job.key);
  variables["FLUX_JOB_ID_PATH"] = "/\u01922Ab/\u01923ETxsR9H";
  EXPECT_STRNE(Identify(variables).key, job.key) << "another instance";
}

TEST_F(Job, UnderPalsIsTheApplicationAndIsNamedByPbs) {
  std::map<std::string, std::string> variables = {
      {"PALS_APID", "8c1f-77"}, {"PALS_RANKID", "5"}, {"PBS_JOBID", "4711.head.example"}};
  const JobIdentity job = Identify(variables);
  EXPECT_STREQ(job.launcher, "pals");
  EXPECT_STREQ(job.name, "4711.head.example");
  EXPECT_EQ(job.rank, 5);
  variables["PALS_APID"] = "8c1f-78";
  EXPECT_STRNE(Identify(variables).key, job.key);
}

TEST_F(Job, OfAnArrayAlsoHasTheArraysNumber) {
  EXPECT_STREQ(Identify({{"PBS_JOBID", "4711[3].head"}}).name, "4711[3].head 4711");
  EXPECT_STREQ(Identify({{"LSB_JOBID", "4711"}, {"LSB_JOBINDEX", "3"}}).name, "4711[3] 4711");
  EXPECT_STREQ(Identify({{"LSB_JOBID", "4711"}, {"LSB_JOBINDEX", "0"}}).name, "4711");
}

class LaunchedJob : public MpiTest {};

TEST_P(LaunchedJob, HasOneKeyForAllItsRanksAndAnotherThanTheNextJob) {
  const Argv launch = mpi().Launch(2, {TestProgram("print_job")});
  const Outcome first = RunCommand(launch);
  ASSERT_TRUE(first.ok()) << first;
  const std::string key = first.out.substr(0, first.out.find(' '));
  EXPECT_THAT(key, testing::StartsWith(mpi().name == "mpich" ? "hydra:" : "openmpi:"));
  EXPECT_THAT(first.out, testing::HasSubstr(key + " 0 of 2\n"));
  EXPECT_THAT(first.out, testing::HasSubstr(key + " 1 of 2\n"));
  // Hydra's key is a port, which the kernel may hand out again.
  EXPECT_TRUE(WaitUntil([&] { return !RunCommand(launch).out.starts_with(key + " "); }));
}

INSTANTIATE_FOR_EACH_MPI(LaunchedJob);

}  // namespace
}  // namespace uctrace::test
