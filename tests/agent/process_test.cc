// The wrappers of output, signals and exits: what they keep, and that the program cannot tell.
#include <csignal>

#include "tests/agent/recording.h"
#include "tests/support/files.h"

namespace uctrace::test {
namespace {

using testing::EndsWith;
using testing::HasSubstr;

// Without a launcher, so that the streams and the status are the rank's own.
class Wrappers : public IsolatedTest {
 protected:
  static Argv Mode(const std::string& mode, const Argv& flags = {}) {
    return {Compile({"mpicc.mpich"}, "process.c", flags), mode};
  }

  static Recording Compare(const Argv& command) {
    const Outcome bare = RunCommand(command);
    Recording job = Collect(RunCommand(Preloaded(command)));
    EXPECT_THAT(bare.out + bare.err, HasSubstr("done")) << bare;
    EXPECT_EQ(job.outcome.out, bare.out);
    EXPECT_EQ(job.outcome.err, bare.err);
    EXPECT_EQ(job.outcome.exit_code, bare.exit_code);
    EXPECT_EQ(job.outcome.signal, bare.signal);
    return job;
  }

  static Argv Python(const std::string& script) {
    WriteFile("job.py", "from mpi4py import MPI\n" + script);
    return OpenMpi().Launch(1, {"/usr/bin/python3", "job.py"});
  }
};

TEST_F(Wrappers, OutputItsOrderResultsAndErrnoStayTheSame) {
  for (const Argv& flags : {Argv{"-fno-builtin"}, Argv{"-O2", "-D_FORTIFY_SOURCE=2", "-w"}}) {
    Argv command = Mode("", flags);
    for (const char* mode : {"unbuffered", "by_line", "by_block"}) {
      command.back() = mode;
      const Recording job = Compare(command);
      for (const char* word : {"fprintf ", "fputs\n", "fputs_unlocked\n", "fwrite\n", "puts\n",
                               "fwrite_unlocked\n", "dprintf 3\n", "write\n", "writev parts\n"}) {
        EXPECT_THAT(job[0].out.text, HasSubstr(word)) << mode;
      }
      EXPECT_THAT(job[0].out.text, EndsWith("done\n"));
    }
  }
}

TEST_F(Wrappers, WritesThatFailDoSoAlike) { Compare(Mode("failing")); }

TEST_F(Wrappers, AWideStreamStaysWide) { EXPECT_EQ(Compare(Mode("wide")).outcome.out, "wide 1\n"); }

TEST_F(Wrappers, OtherStreamsAreNotKept) {
  EXPECT_EQ(Compare(Mode("in_memory"))[0].out.text, "6 done\n");
}

TEST_F(Wrappers, ThreadsPrintAtOnce) {
  EXPECT_THAT(Compare(Mode("printing_threads"))[0].out.text, EndsWith("the same line\ndone\n"));
}

TEST_F(Wrappers, HandlersSeeTheirOwnFlagsMasksAndErrno) { Compare(Mode("flags_and_masks")); }

TEST_F(Wrappers, ABlockedSignalCanBeAwaited) { Compare(Mode("awaited")); }

TEST_F(Wrappers, ChildrenInheritWhatTheProgramSet) {
  EXPECT_FALSE(Compare(Mode("inherited"))[0].fault);
}

TEST_F(Wrappers, FortranAndCppOutputIsKept) {
  WriteFile("say.f90",
            "use mpi\ncall MPI_Init(i)\nprint *, 'done', 1\nwrite (0, *) 'to stderr'\ncall "
            "MPI_Finalize(i)\nend\n");
  WriteFile(
      "say.cc",
      "#include <mpi.h>\n#include <iostream>\nint main() { MPI_Init(0, 0); std::cout << \"done \" "
      "<< 1 << '\\n'; std::cerr << \"to stderr\" << std::endl; return MPI_Finalize(); }");
  for (const Argv& build : {Argv{"mpifort.mpich", "say.f90"}, Argv{"mpicxx.mpich", "say.cc"}}) {
    ASSERT_TRUE(RunCommand(build).ok());
    const Recording job = Compare({"./a.out"});
    EXPECT_EQ(job[0].out.text, job.outcome.out);
    EXPECT_EQ(job[0].err.text, job.outcome.err);
  }
}

TEST_F(Wrappers, PythonsFaulthandlerStillReports) {
  const Argv job = Python(
      "import ctypes, faulthandler\n"
      "faulthandler.enable(open('traceback', 'w'))\n"
      "def peek(): ctypes.string_at(0)\n"
      "peek()\n");
  const auto traceback = [] {
    const std::string text = ReadFile("traceback");
    return text.substr(text.find("File"));  // What comes before has the thread's address.
  };
  const Outcome bare = RunCommand(job);
  const std::string expected = traceback();
  EXPECT_THAT(expected, HasSubstr("line 4 in peek"));
  const Recording recorded = Collect(RunCommand(Preloaded(job)));
  EXPECT_EQ(traceback(), expected);
  EXPECT_EQ(recorded.outcome.exit_code, bare.exit_code);
  EXPECT_EQ(recorded[0].fault.value().signal, SIGSEGV);
}

}  // namespace
}  // namespace uctrace::test
