// Jobs that end well and would not at a larger size, each beside a sound twin.
#include <gmock/gmock.h>

#include "tests/diagnose/case.h"

namespace uctrace::test {
namespace {

class Fragile : public CaseTest {
 protected:
  Report RunVariant(const char* variant) const {
    Scenario scenario = ScenarioOf(one().program, one().name, variant);
    scenario.stall_timeout = "0";
    std::filesystem::remove_all(work());
    RunCommand(RecordedScenario(work(), std::get<Mpi>(GetParam()), scenario));
    return DiagnoseWork(work());
  }
};

TEST_P(Fragile, IsFoundAndItsTwinIsNot) {
  ExpectFinding(RunVariant("faulty"), one(), "healthy");
  const Report twin = RunVariant("sound");
  EXPECT_EQ(twin.verdict, "healthy") << twin;
  EXPECT_EQ(twin.Find(one().kind), nullptr) << twin;
}

const std::vector<Case> kFragileCases = {
    {"fragile", "ring", "unsafe-send", {0, 1, 2}, "would have deadlocked"},
    {"fragile", "pair_after_many_messages", "unsafe-send", {0, 1}, "received only later"},
    {"fragile", "waits_for_isend", "unsafe-send", {0, 1}, "buffered MPI_Isend"},
    {"fragile", "persistent", "unsafe-send", {0, 1}, "buffered MPI_Start"},
    {"fragile", "tags_out_of_order", "unsafe-send", {0, 1}, "sent only later"},
    {"fragile", "across_a_barrier", "unsafe-send", {0, 2}, "comes before its receive"},
    {"fragile", "only_the_root", "collective-differs", {0}, "more often than ranks 1-2"},
    {"fragile", "never_completed", "collective-differs", {2}, "never completed it"},
};

INSTANTIATE_TEST_SUITE_P(, Fragile,
                         testing::Combine(testing::ValuesIn(AllMpis()),
                                          testing::ValuesIn(kFragileCases)),
                         CaseTest::Name);

}  // namespace
}  // namespace uctrace::test
