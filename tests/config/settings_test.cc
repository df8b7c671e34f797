#include "config/settings.h"

#include <gmock/gmock.h>

#include <random>
#include <sstream>

#include "config/keys.h"
#include "tests/support/files.h"

namespace uctrace::config {
namespace {

using testing::HasSubstr;
using testing::StartsWith;

Settings Parsed(std::string_view text) {
  const Result<Settings> settings = Parse(text, "f");
  if (!settings) throw std::runtime_error(settings.error().message);
  return *settings;
}

std::string FaultOf(std::string_view text) {
  const Result<Settings> settings = Parse(text, "f");
  return settings ? "no fault" : settings.error().message;
}

auto Numbers(const Settings& s) {
  std::vector<uint64_t> numbers = {static_cast<uint64_t>(s.work_path_timeout),
                                   static_cast<uint64_t>(s.dumps.stall_timeout), s.dumps.record_num,
                                   s.dumps.exit_dumps, s.aging.MinFreeOf(UINT64_MAX)};
  for (const Quota& q : {s.aging.user, s.aging.node}) {
    numbers.insert(numbers.end(), {q.max_jobs, q.max_bytes, static_cast<uint64_t>(q.max_age)});
  }
  for (const Allowance& a : {s.limits.user, s.limits.node}) {
    numbers.insert(numbers.end(), {a.max_processes, a.max_segment_bytes, a.max_dumps_per_minute});
  }
  return numbers;
}

std::string Shipped() { return test::ReadFile(UCTRACE_SOURCE_DIR "/config/uctrace.toml"); }

std::string ShippedWithEveryKeySet() {
  std::istringstream lines(Shipped());
  std::string text;
  for (std::string line; std::getline(lines, line);) {
    const bool is_key = line.size() > 1 && line[0] == '#' && line[1] != ' ';
    text += line.substr(is_key ? 1 : 0) + "\n";
  }
  return text;
}

TEST(Settings, TheShippedFileChangesNothingAndShowsTheDefaults) {
  EXPECT_EQ(Numbers(Parsed(Shipped())), Numbers({}));
  EXPECT_FALSE(Parsed(Shipped()).work_path);
  const Settings all = Parsed(ShippedWithEveryKeySet());
  EXPECT_EQ(Numbers(all), Numbers({}));
  EXPECT_EQ(all.work_path, kServiceWorkPath);
  EXPECT_EQ(all.agent_variables.at("UCTRACE_BUFFER_SIZE"), "3145728");
}

TEST(Settings, EveryKeyIsDocumented) {
  const std::string manual = test::ReadFile(UCTRACE_SOURCE_DIR "/docs/configuration.md");
  Settings settings;
  for (const auto& [key, setter] : KeysOf(settings)) {
    EXPECT_THAT(manual, HasSubstr("`" + key + "`"));
  }
}

TEST(Settings, SizesAndDurationsAreReadAsPeopleTypeThem) {
  for (const std::string size : {"4194304", "\"4M\"", "4M", "4 MiB", "'4 mb'", "4096k # four"}) {
    EXPECT_EQ(Parsed("aging.user.max_bytes = " + size).aging.user.max_bytes, 4 << 20) << size;
  }
  for (const std::string time : {"300", "300.0", "\"5m\"", "5m", "5 min", "300s"}) {
    EXPECT_EQ(Parsed("stall_timeout = " + time).dumps.stall_timeout, 300 * kSecond) << time;
  }
  for (const std::string off : {"false", "0", "off", "\"no\"", "False"}) {
    EXPECT_FALSE(Parsed("exit_dumps = " + off).dumps.exit_dumps) << off;
  }
  EXPECT_EQ(Parsed("work_path = /scratch/my dumps  # here").work_path, "/scratch/my dumps");
}

TEST(Settings, CountsTheWaitForAGpuInMilliseconds) {
  const auto wait = [](const std::string& value) {
    return Parsed("device_flush_timeout = " + value).dumps.device_flush_timeout;
  };
  EXPECT_EQ(wait("0"), 0);
  EXPECT_EQ(wait("180000"), 180 * kSecond);
  EXPECT_EQ(wait("'2s'"), Settings().dumps.device_flush_timeout);
  for (const std::string bad : {"180001", "-1", "'4m'", "'soon'"}) {
    EXPECT_THAT(FaultOf("device_flush_timeout = " + bad), HasSubstr("from 0 to 180000")) << bad;
  }
}

TEST(Settings, CrlfAndAByteOrderMarkAreFine) {
  const Settings settings =
      Parsed("\xef\xbb\xbfstall_timeout = 2m\r\n\r\n[aging.node]\r\nmax_age = \"12h\"\r\n");
  EXPECT_EQ(settings.dumps.stall_timeout, 120 * kSecond);
  EXPECT_EQ(settings.aging.node.max_age, kDay / 2);
}

TEST(Settings, EachFaultIsNamedWithItsLine) {
  EXPECT_EQ(FaultOf("\nstal_timeout = 5\nrecord_num = 9\n[aging]\nmax_jobs = 3\n"),
            "f:2: unknown key 'stal_timeout'; did you mean stall_timeout?\n"
            "f:3: record_num: '9' is not a number from 10 to 1000\n"
            "f:5: unknown key 'aging.max_jobs'; did you mean max_jobs in [aging.node]?");
  EXPECT_THAT(FaultOf("[metrics]\nexit_dumps = false"), HasSubstr("above the first table"));
  EXPECT_THAT(FaultOf("UCTRACE_WORK_PATH = '/x'"), HasSubstr("did you mean work_path?"));
  EXPECT_THAT(FaultOf("log = true\n\nlog = false"), StartsWith("f:3: "));
  EXPECT_THAT(FaultOf("\n[aging"), StartsWith("f:2: "));
  EXPECT_THAT(FaultOf("work_path = 'dumps'"), HasSubstr("not an absolute path"));
  EXPECT_THAT(FaultOf("buffer_size = [1]"), HasSubstr("a single value"));
  EXPECT_THAT(FaultOf("metrics.listen = 9465"), HasSubstr("HOST:PORT"));
  EXPECT_THAT(FaultOf("aging.user.max_jobs = -1"), HasSubstr("whole number"));
  EXPECT_THAT(FaultOf("\"\\u001b[2J\" = 1"), testing::Not(HasSubstr("\x1b")));
}

TEST(Settings, AnAgeNeedsItsUnit) {
  EXPECT_THAT(FaultOf("aging.user.max_age = 30"), HasSubstr("with a unit"));
  EXPECT_EQ(Parsed("aging.user.max_age = 0").aging.user.max_age, 0);
}

TEST(Settings, ADamagedFileIsReadOrRefusedWithALine) {
  const std::string whole = ShippedWithEveryKeySet();
  std::mt19937 random(5);
  int refused = 0;
  for (int round = 0; round < 300; ++round) {
    std::string text = whole;
    for (int i = 0; i < 3; ++i) text[random() % text.size()] = "\n=\"[]#.\\\r x0"[random() % 12];
    if (Parse(text, "f")) continue;
    ++refused;
    EXPECT_THAT(FaultOf(text), testing::ContainsRegex("^f:[1-9][0-9]*: "));
  }
  EXPECT_GT(refused, 50);
}

TEST(Settings, AFileThatWasNamedMustExist) {
  const test::ScratchDirectory scratch;
  const Result<Settings> settings = Load(scratch / "absent.toml");
  ASSERT_FALSE(settings);
  EXPECT_THAT(settings.error().message, HasSubstr("absent.toml: No such file"));
  EXPECT_FALSE(Load(scratch.path()));
}

}  // namespace
}  // namespace uctrace::config
