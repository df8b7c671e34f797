// Keeps the fuzz targets working between runs of scripts/fuzz.
#include <gtest/gtest.h>

#include <random>

#include "tests/fuzz/targets.h"
#include "tests/support/sample_rank.h"

namespace uctrace::fuzz {
namespace {

void Replay(const Target& target) {
  const std::vector<std::string> seeds = target.seeds();
  ASSERT_FALSE(seeds.empty());
  std::mt19937_64 random(1);
  for (const std::string& seed : seeds) {
    EXPECT_TRUE(target.run(seed));
    EXPECT_FALSE(target.run(seed.substr(0, 20)));
    for (int round = 0; round < 50; ++round) target.run(test::Mutated(seed, random));
  }
}

TEST(FuzzTarget, SegmentAcceptsItsSeedsAndSurvivesTheirMutants) { Replay(kSegment); }
TEST(FuzzTarget, DumpAcceptsItsSeedsAndSurvivesTheirMutants) { Replay(kDump); }
TEST(FuzzTarget, RegistrationAcceptsItsSeedsAndSurvivesTheirMutants) { Replay(kRegistration); }

}  // namespace
}  // namespace uctrace::fuzz
