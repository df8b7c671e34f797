// A channel keeps the sequence of basic datatypes that its last send and receive repeat.
#include "recorder/abi.h"
#include "recorder/digest.h"
#include "tests/agent/recording.h"

namespace uctrace::test {
namespace {

using testing::FieldsAre;

using Signatures = StackTest;
INSTANTIATE_FOR_EACH_ABI(Signatures);

// As abi::SignatureRow defines it.
uint64_t DigestOf(const std::vector<const char*>& elements) {
  uint64_t digest = 0;
  uint64_t power = 1;
  for (const char* name : elements) {
    digest += recorder::DigestText(name) * power;
    power *= abi::kSignatureBase;
  }
  return digest;
}

auto IsBasic(const char* name, uint64_t bytes) {
  return FieldsAre(DigestOf({name}), 1, bytes, name, testing::Ne(0));
}

TEST_P(Signatures, DependOnTheBasicDatatypesAndTheirOrderAlone) {
  const Recording job = Record(stack(), 1, "datatypes.c", "pairs");
  ASSERT_TRUE(job.outcome.ok()) << job.outcome;
  const auto sent = [&](int32_t tag) {
    return job[0].signatures.at(ChannelOf(job[0], 0, tag).send_signature);
  };
  const auto received = [&](int32_t tag) {
    return job[0].signatures.at(ChannelOf(job[0], 0, tag).receive_signature);
  };
  for (const int32_t tag : {0, 1, 2}) EXPECT_THAT(sent(tag), IsBasic("MPI_INT", 4)) << tag;
  EXPECT_THAT(received(0), IsBasic("MPI_INT", 4));
  EXPECT_THAT(received(1), IsBasic("MPI_FLOAT", 4));

  std::vector<const char*> elements(5, "MPI_INT");
  elements.push_back("MPI_DOUBLE");
  const auto is_particle = FieldsAre(DigestOf(elements), 6, 28, "", sent(3).layout);
  for (const int32_t tag : {3, 7}) {
    EXPECT_THAT(sent(tag), is_particle) << tag;
    EXPECT_THAT(received(tag), is_particle) << tag;
  }
  std::swap(elements.front(), elements.back());
  EXPECT_THAT(received(4), FieldsAre(DigestOf(elements), 6, 28, "", testing::Ne(sent(3).layout)));
  EXPECT_NE(received(4).digest, sent(4).digest);

  EXPECT_THAT(sent(5), IsBasic("MPI_SHORT", 2));
  EXPECT_THAT(sent(6), IsBasic("MPI_DOUBLE", 8));
}

}  // namespace
}  // namespace uctrace::test
