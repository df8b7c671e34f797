// The daemon's accounts and its memory, without a daemon.
#include "daemon/watch/admission.h"

#include <gmock/gmock.h>

#include <cstring>

#include "daemon/watch/death_journal.h"
#include "daemon/watch/registration.h"
#include "recorder/clock.h"
#include "tests/support/files.h"

namespace uctrace::daemon {
namespace {

using namespace std::chrono_literals;
using testing::HasSubstr;

template <typename T>
std::string Why(const Result<T>& result) {
  return result ? "granted" : result.error().message;
}

TEST(Admission, AUserIsHeldToTheirShareAndAllToTheNodes) {
  Admission admission;
  admission.SetLimits({.user = {.max_processes = 2}, .node = {.max_processes = 3}});
  auto first = admission.Take(7, Resource::kProcesses, 2);
  EXPECT_THAT(Why(admission.Take(7, Resource::kProcesses)), HasSubstr("limits.user.max_processes"));
  const auto second = admission.Take(8, Resource::kProcesses);
  EXPECT_TRUE(second);
  EXPECT_THAT(Why(admission.Take(9, Resource::kProcesses)), HasSubstr("limits.node.max_processes"));
  first->reset();
  EXPECT_EQ(admission.Total(Resource::kProcesses), 1);
  EXPECT_TRUE(admission.Take(9, Resource::kProcesses));
}

TEST(Admission, ASegmentThatHasGrownCountsAgainstItsOwnerAlone) {
  Admission admission;
  admission.SetLimits({.user = {.max_segment_bytes = 100}, .node = {.max_segment_bytes = 200}});
  const Admission::Ticket grown = *admission.Take(7, Resource::kSegmentBytes, 10);
  grown->Resize(500);
  EXPECT_THAT(Why(admission.Take(7, Resource::kSegmentBytes, 10)), HasSubstr("max_segment_bytes"));
  EXPECT_TRUE(admission.Take(8, Resource::kSegmentBytes, 10));
}

TEST(Admission, RootCanAskADaemonThatUsersHaveFilled) {
  Admission admission;
  admission.SetLimits({.user = {}, .node = {.max_processes = 1}});
  const Admission::Ticket all = admission.TakeAnyway(7, Resource::kCalls, 1000);
  EXPECT_FALSE(admission.Take(8, Resource::kCalls));
  EXPECT_TRUE(admission.Take(0, Resource::kCalls));
}

TEST(Admission, AMinutesDumpsMayComeAtOnceAndThenOneByOne) {
  Admission admission;
  admission.SetLimits({.user = {.max_dumps_per_minute = 6}, .node = {}});
  const os::Clock::time_point start(1h);
  for (int i = 0; i < 6; ++i) EXPECT_TRUE(admission.TakeDump(7, start));
  EXPECT_THAT(Why(admission.TakeDump(7, start + 9s)), HasSubstr("6 dumps a minute"));
  EXPECT_TRUE(admission.TakeDump(8, start));
  EXPECT_TRUE(admission.TakeDump(7, start + 10s));
  EXPECT_FALSE(admission.TakeDump(7, start + 10s));
}

TEST(Admission, AUsersRemoteCallsHaveARate) {
  Admission admission;
  const os::Clock::time_point start(1h);
  for (int i = 0; i < 1200; ++i) ASSERT_TRUE(admission.TakeRemoteCall(7, start));
  EXPECT_THAT(Why(admission.TakeRemoteCall(7, start)), HasSubstr("1200 calls a minute"));
  EXPECT_TRUE(admission.TakeRemoteCall(8, start));
  EXPECT_TRUE(admission.TakeRemoteCall(7, start + 50ms));
}

TEST(AgentReader, ReadsARegistrationByteByByte) {
  const abi::Message message{abi::kMessageMagic, 1, abi::MessageKind::kRegister, "uctrace.0.1.2"};
  AgentReader reader;
  for (size_t i = 0; i < sizeof message; ++i) {
    reader.Room()[0] = reinterpret_cast<const char*>(&message)[i];
    EXPECT_EQ(reader.Advance(1)->segment_name, i + 1 == sizeof message ? "uctrace.0.1.2" : "");
  }
}

TEST(AgentReader, TakesNoPathForAName) {
  const abi::Message message{abi::kMessageMagic, 1, abi::MessageKind::kRegister, "uctrace./../x"};
  AgentReader reader;
  std::memcpy(reader.Room().data(), &message, sizeof message);
  EXPECT_THAT(Why(reader.Advance(sizeof message)), HasSubstr("not the name of a segment"));
}

TEST(DeathJournal, ASuccessorRecallsWhatWasNotDumpedAndGoesOnCounting) {
  const test::ScratchDirectory scratch;
  const std::string file = scratch / "deaths";
  const auto now = static_cast<model::TimeNs>(recorder::ReadNs(CLOCK_REALTIME));
  DeathJournal first(file);
  first.Note(11, {.time = now, .order = 4});
  first.Note(11, {.signal = 9, .time = now, .order = 4, .out_of_memory = true});
  first.Note(12, {.exit_code = 0, .time = now, .order = 5});
  const model::Death recalled = DeathJournal(file).Find(11).value_or(model::Death{});
  EXPECT_EQ(std::tie(recalled.signal, recalled.time, recalled.order, recalled.out_of_memory),
            std::tuple(9, now, 4, true));
  EXPECT_FALSE(recalled.exit_code);
  first.Forget(11);
  first.Forget(12);
  EXPECT_FALSE(DeathJournal(file).Find(11));
  EXPECT_EQ(DeathJournal(file).last_order(), 5);
}

}  // namespace
}  // namespace uctrace::daemon
