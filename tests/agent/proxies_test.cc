// Completion proxies, where only an adapter or a later UCX would show how they behave.
#include "tests/agent/recording.h"

namespace uctrace::test {
namespace {

using model::Event;
using testing::Each;
using testing::FieldsAre;
using testing::IsEmpty;
using testing::SizeIs;

class Proxies : public IsolatedTest {
 protected:
  static Recording Succeed(int ucx_minor, int cancelled) {
    const std::string library = Compile({"gcc"}, "proxy_double.c", {"-shared", "-fPIC"});
    const std::string program = Compile({"gcc"}, "proxy_user.c", {library});
    Recording job = Collect(RunCommand(Preloaded({program, std::to_string(cancelled)},
                                                 {"DOUBLE_MINOR=" + std::to_string(ucx_minor)})));
    EXPECT_TRUE(job.outcome.ok()) << job.outcome;
    return job;
  }
};

TEST_F(Proxies, ComeBackFromMoreCancelledRendezvousThanThereMayBeProxies) {
  constexpr int kCancelled = 70'000;
  const Recording job = Succeed(22, kCancelled);
  EXPECT_EQ(job.outcome.out, "proxy\nproxy\n");
  EXPECT_EQ(job[0].losses[Drop::kCompletions], 0);
  const std::vector<Event> ends = Events(job[0], "uct_ep_tag_rndv_zcopy", kFlagCompletion);
  ASSERT_GT(ends.size(), 1000);
  uint64_t tag = kCancelled - ends.size();
  for (const Event& end : ends) {
    ++tag;
    ASSERT_THAT(std::tuple(end.address, end.Has(kFlagCancelled), end.extra),
                FieldsAre(tag, tag < kCancelled, ends[0].extra));
  }
}

TEST_F(Proxies, FollowAPutFromAListToItsEnd) {
  const Recording job = Succeed(22, 0);
  const Event put = Only(job[0], "uct_ep_put_sgl_zcopy");
  EXPECT_THAT(std::tuple(put.bytes, put.address, put.Has(kFlagInProgress)),
              FieldsAre(30, 0x1000, true));
  const Event end = Only(job[0], "uct_ep_put_sgl_zcopy", kFlagCompletion);
  EXPECT_THAT(std::tie(end.bytes, end.status, end.extra), FieldsAre(30, 0, put.extra));
  EXPECT_EQ(job[0].traffic.back().bytes, 30);
}

TEST_F(Proxies, AreNotGivenToAUcxThatIsNewerThanTheNewestThatWasChecked) {
  const Recording job = Succeed(23, 2);
  EXPECT_EQ(job.outcome.out, "own\nown\n");
  EXPECT_THAT(Events(job[0], "uct_ep_tag_rndv_zcopy"), SizeIs(3));
  EXPECT_THAT(Events(job[0], "uct_ep_tag_rndv_zcopy", kFlagCompletion), IsEmpty());
  EXPECT_THAT(job[0].losses.dropped, Each(0));
}

}  // namespace
}  // namespace uctrace::test
