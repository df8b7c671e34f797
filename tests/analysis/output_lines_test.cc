#include "analysis/findings/output_lines.h"

#include <gmock/gmock.h>

namespace uctrace::analysis {
namespace {

using testing::ElementsAre;

TEST(Excerpt, OfAJobThatWorksIsItsLastLines) {
  const Excerpt excerpt = ExcerptOf("a\nstep 1\n\n-----\nstep 2\nL2 error: 1.5e-07\n");
  EXPECT_EQ(excerpt.tone, Tone::kPlain);
  EXPECT_THAT(excerpt.lines, ElementsAre("step 1", "step 2", "L2 error: 1.5e-07"));
  EXPECT_TRUE(ExcerptOf("\n \n=====\n").lines.empty());
}

TEST(Excerpt, FindsAnErrorAboveABacktrace) {
  const Excerpt excerpt = ExcerptOf(
      "step 1\nAt line 7 of file grid.f90\nFortran runtime error: End of file\n\n"
      "Error termination. Backtrace:\n#0  0x7f12 in ???\n#1  0x7f34 in ???\n");
  EXPECT_EQ(excerpt.tone, Tone::kError);
  EXPECT_EQ(excerpt.message, "Fortran runtime error: End of file");
  EXPECT_THAT(excerpt.lines, ElementsAre("At line 7 of file grid.f90", excerpt.message));
}

TEST(Excerpt, JoinsAHeadingWithItsMessage) {
  EXPECT_EQ(ExcerptOf("Fatal error:\nThe box is too small.\n\nSee the manual.\n").message,
            "Fatal error: The box is too small.");
}

TEST(Excerpt, IsWhatATerminalWouldShowAndSafeToPrint) {
  EXPECT_EQ(ExcerptOf("10%\r90%\r\x1b[31mERROR:\x1b[0m no \a room\r\n").message,
            R"(ERROR: no \x07 room)");
  EXPECT_LT(ExcerptOf(std::string(8000, 'x')).message.size(), 300);
}

}  // namespace
}  // namespace uctrace::analysis
