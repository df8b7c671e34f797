#include "model/text.h"

#include <gtest/gtest.h>

#include <csignal>
#include <ctime>

#include "tests/support/sample_rank.h"

namespace uctrace::model {
namespace {

TEST(Printable, KeepsTextInAnyScript) {
  EXPECT_EQ(Printable("/home/zoë/流体 sim 🚀"), "/home/zoë/流体 sim 🚀");
}

TEST(Printable, EscapesWhatATerminalWouldObey) {
  EXPECT_EQ(Printable("a\nb\tc\r\x1b[2J\x7f"), R"(a\nb\tc\r\x1b[2J\x7f)");
  EXPECT_EQ(Printable({"\0", 1}), R"(\x00)");
  EXPECT_EQ(Printable("\xc2\x9b"), R"(\xc2\x9b)");  // The one-character form of ESC [.
  EXPECT_EQ(Printable(std::string{'\xe2', '\x80', '\xae'}), R"(\xe2\x80\xae)");  // Right to left.
}

TEST(Printable, EscapesInvalidUtf8) {
  EXPECT_EQ(Printable("\xff"), R"(\xff)");
  EXPECT_EQ(Printable("\xc0\xaf"), R"(\xc0\xaf)");          // Overlong.
  EXPECT_EQ(Printable("\xed\xa0\x80"), R"(\xed\xa0\x80)");  // A surrogate.
  EXPECT_EQ(Printable("\xe6\xb5"), R"(\xe6\xb5)");          // Cut short.
}

TEST(Printable, GivesOneLineThatNeedsNoFurtherEscaping) {
  std::mt19937 random(1);
  for (int round = 0; round < 5000; ++round) {
    std::string bytes(random() % 12, '\0');
    for (char& c : bytes) c = static_cast<char>(random());
    const std::string text = Printable(bytes);
    ASSERT_EQ(Printable(text), text);
    for (const char c : text) ASSERT_GE(static_cast<uint8_t>(c), ' ');
  }
}

TEST(Text, SizesNeverRoundUpToTheNextUnitsWorth) {
  EXPECT_EQ(SizeText(1023), "1023 B");
  EXPECT_EQ(SizeText(1024), "1.0 KiB");
  EXPECT_EQ(SizeText((1 << 20) - 1), "1.0 MiB");
  EXPECT_EQ(SizeText(kUnknownBytes - 1), "16.0 EiB");
  EXPECT_EQ(SizeText(kUnknownBytes), "unknown size");
}

TEST(Text, Durations) {
  constexpr DurationNs kSecond = 1'000'000'000;
  EXPECT_EQ(DurationText(999), "999 ns");
  EXPECT_EQ(DurationText(3200), "3.2 us");
  EXPECT_EQ(DurationText(999'999), "1.0 ms");
  EXPECT_EQ(DurationText(60 * kSecond - 1), "1m 0s");
  EXPECT_EQ(DurationText(312 * kSecond), "5m 12s");
  EXPECT_EQ(DurationText(7380 * kSecond), "2h 3m");
  EXPECT_EQ(DurationText(INT64_MIN), "-106751d 23h");
}

TEST(Text, TimesAreLocalAndKeepTheirMicroseconds) {
  setenv("TZ", "EET-2", 1);
  tzset();
  constexpr TimeNs kTime = 1'700'000'000'012'003'999;
  EXPECT_EQ(TimeText(kTime), "2023-11-15 00:13:20");
  EXPECT_EQ(PreciseTimeText(kTime), "2023-11-15 00:13:20.012.003");
  EXPECT_EQ(CompactTimeText(kTime), "20231115001320012003");
}

TEST(Text, RanksAreGrouped) {
  EXPECT_EQ(RanksText({}), "no rank");
  EXPECT_EQ(RanksText({3, 3}), "rank 3");
  EXPECT_EQ(RanksText({4, 0, 2, 3, 3, INT32_MAX}), "ranks 0,2-4,2147483647");
  EXPECT_EQ(CountText(1, "process"), "1 process");
  EXPECT_EQ(CountText(2, "process"), "2 processes");
}

TEST(Text, Deaths) {
  EXPECT_EQ(DeathText({.exit_code = 0}), "exited with code 0");
  EXPECT_EQ(DeathText({.signal = SIGSEGV}), "killed by SIGSEGV");
  EXPECT_EQ(DeathText({.signal = 77}), "killed by signal 77");
  EXPECT_EQ(DeathText({.signal = SIGKILL, .out_of_memory = true}),
            "killed by SIGKILL (out of memory)");
  EXPECT_EQ(DeathText({}), "vanished, status unknown");
}

TEST(Text, NamesLeadBackToTheirValues) {
  EXPECT_EQ(FromName<DumpKind>("stackcore"), DumpKind::kStackcore);
  EXPECT_EQ(FromName<DumpReason>("application"), DumpReason::kApplication);
  EXPECT_EQ(FromName<Drop>("completions"), Drop::kCompletions);
  EXPECT_EQ(FromName<Reduction>("MPI_NO_OP"), Reduction::kNoOp);
  EXPECT_EQ(FromName<DumpKind>("unknown"), std::nullopt);
  EXPECT_EQ(UcsStatusName(-16), "UCS_ERR_CANCELED");
  EXPECT_EQ(UcsStatusName(INT32_MIN), "UCS status -2147483648");
}

TEST(Text, AFrameIsGivenAsExactlyAsItIsKnown) {
  Process process;
  process.modules = {{.path = "/opt/my\napp", .bias = 0x1000}};
  EXPECT_EQ(FrameText(process, {}), "");
  EXPECT_EQ(FrameText(process, {0x11a9}), "0x11a9");
  EXPECT_EQ(FrameText(process, {0x11a9, true, 0}), "my\\napp+0x1a9");
  EXPECT_EQ(FrameText(process, {0x11a9, true, 0, {{"exchange"}}}), "exchange (my\\napp+0x1a9)");
  EXPECT_EQ(FrameText(process, {0x11a9, true, 0, {{"exchange", "/src/halo.c", 17}}}), "halo.c:17");
}

TEST(Text, CppNamesAreShortened) {
  EXPECT_EQ(ShortName("main"), "main");
  EXPECT_EQ(ShortName("<module>"), "<module>");
  EXPECT_EQ(ShortName("void Foam::solve<Foam::Vector<double> >(Foam::Field<double>&) const"),
            "Foam::solve");
  EXPECT_EQ(ShortName("(anonymous namespace)::Grid::at(int) [clone .cold]"), "Grid::at");
  EXPECT_EQ(ShortName("Grid<3>::operator()(int, int)"), "Grid::operator()");
  EXPECT_EQ(ShortName("Grid::operator<(Grid const&) const"), "Grid::operator<");
}

TEST(Text, EventsOfEachLayer) {
  const Process process = test::SampleRank().Decode();
  const auto text = [&](size_t event) { return ArgumentsText(process, process.events.at(event)); };
  EXPECT_EQ(text(0), "8 B to rank 1, tag 1, on MPI_COMM_WORLD, took 120 ns");
  EXPECT_EQ(text(1), "8 B, tag 0x0, endpoint 1");
  EXPECT_EQ(text(2), "8 B, id 2 (ucp_eager_only_handler), endpoint 1, over sysv/memory");
  EXPECT_EQ(text(9), "1 request, on MPI_COMM_WORLD, not returned after 9m 59s");
}

}  // namespace
}  // namespace uctrace::model
