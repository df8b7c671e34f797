// One binary serves every stack and language.
#include "model/facts.h"
#include "model/text.h"
#include "tests/agent/recording.h"

namespace uctrace::test {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::Pair;
using testing::StartsWith;

class Languages : public StackTest {
 protected:
  // All the ring programs make the same calls. `form` is "_c" for the large-count ones.
  static Recording RecordRing(const Argv& command, const std::string& init = "MPI_Init",
                              const std::string& form = "") {
    Recording job = Collect(RunCommand(stack().mpi.Launch(2, Preloaded(command))));
    EXPECT_TRUE(job.outcome.ok()) << job.outcome;
    EXPECT_THAT(CallCounts(job[0]),
                ElementsAre(Pair("MPI_Allgatherv" + form, 1), Pair("MPI_Comm_set_name", 1),
                            Pair("MPI_Finalize", 1), Pair(init, 1), Pair("MPI_Irecv" + form, 1),
                            Pair("MPI_Send" + form, 1), Pair("MPI_Wait", 1)));
    EXPECT_EQ(ChannelOf(job[0], 1, 5).sent_bytes, 16);
    EXPECT_EQ(ChannelOf(job[0], 1, 5).received_bytes, 16);
    EXPECT_EQ(FindComm(job[0], kWorldComm)->name, "everyone");
    EXPECT_EQ(job[0].Fact(fact::kUctLayer), fact::kRecorded);
    return job;
  }

  static Recording RecordFortran(const std::string& binding) {
    Recording job = RecordRing({Compile(stack().fortran, "ring.F90", {"-DBINDING=" + binding})});
    for (const model::Site& site : job[0].sites) {
      if (job[0].op(site.op).layer != Layer::kMpi) continue;
      EXPECT_THAT(FrameText(job[0], site.frame), StartsWith("ring.F90:"));
    }
    return job;
  }

  static std::string SendSite(const Recording& job) {
    return SiteText(job[0], Only(job[0], "MPI_Send").site);
  }
};
INSTANTIATE_FOR_EACH_STACK(Languages);

TEST_P(Languages, Cxx) {
  const Recording job = RecordRing({Compile(stack().c, "ring.cpp", {"-lstdc++"})});
  EXPECT_EQ(SendSite(job), Marked("ring.cpp", "send"));
  EXPECT_THAT(job[0].Fact(fact::kMpiVersion), HasSubstr(stack().mpi_version));
  EXPECT_THAT(job[0].Fact(fact::kUcxVersion), StartsWith(stack().ucx_version));
}

TEST_P(Languages, FortranWithTheHeader) {
  EXPECT_EQ(SendSite(RecordFortran("77")), Marked("ring.F90", "send"));
}

// With the modules, gfortran's line table can be two lines late.
TEST_P(Languages, FortranWithTheModule) { RecordFortran("90"); }
TEST_P(Languages, Fortran2008) { RecordFortran("2008"); }

TEST_P(Languages, Python) {
  if (!std::filesystem::exists(stack().python)) {
    GTEST_SKIP() << "no mpi4py is installed for this stack";
  }
  const std::string form = stack().IsOpenMpi() ? "" : "_c";
  const Recording job =
      RecordRing({stack().python, SourcePath("ring.py")}, "MPI_Init_thread", form);
  const model::SiteId send = Only(job[0], "MPI_Send" + form).site;
  EXPECT_EQ(SiteText(job[0], send), Marked("ring.py", "send"));
  EXPECT_EQ(job[0].sites[send].frame.locations.at(0).function, "échange");
}

using OtherMpi = IsolatedTest;

TEST_F(OtherMpi, AnUnknownAbiPassesThroughAndKeepsItsUcxLayers) {
  const std::string library = Compile({"gcc"}, "other_mpi.c", {"-shared", "-fPIC", "-lucp"});
  const Recording job =
      Collect(RunCommand(Preloaded({Compile({"gcc"}, "other_mpi_user.c", {library})})));
  EXPECT_EQ(job.outcome.exit_code, 42) << job.outcome;
  EXPECT_THAT(job[0].Fact(fact::kMpiLayer), HasSubstr("neither Open MPI's nor MPICH's"));
  EXPECT_EQ(job[0].Fact(fact::kUcpLayer), fact::kRecorded);
  EXPECT_EQ(job[0].Fact(fact::kUctLayer), fact::kRecorded);
}

// Open MPI 4 plays libopen_mpi. Under another name, it is what a translation layer has loaded.
TEST_F(OtherMpi, OpenMpiMayHaveItsBindingsInALibraryOfTheirOwn) {
  namespace fs = std::filesystem;
  fs::rename(Compile({"gcc"}, "bindings.c", {"-shared", "-fPIC"}), "libmpi.so.60");
  const std::string folder = RunCommand({"mpicc.openmpi", "--showme:libdirs"}).out;
  const std::string program = Compile(AllStacks().front().c, "habits.c");
  for (const auto& [name, abi] : {std::pair("libopen_mpi.so", "openmpi"), {"libx.so", "unknown"}}) {
    fs::create_symlink(folder.substr(0, folder.find_first_of(" \n")) + "/libmpi.so", name);
    const std::string libraries =
        fs::absolute("libmpi.so.60").string() + ":" + fs::absolute(name).string();
    const Recording job = Collect(RunCommand(OpenMpi().Launch(
        1, Preloaded({"sh", "-c", R"(LD_PRELOAD=$LD_PRELOAD:$0 exec "$1" exchange)", libraries,
                      program}))));
    EXPECT_TRUE(job.outcome.ok()) << job.outcome;
    EXPECT_EQ(job[0].Fact(fact::kMpiAbi), abi);
  }
}

TEST_F(OtherMpi, WithoutUcxTheMpiLayerIsStillRecorded) {
  Stack plain = AllStacks().front();
  plain.mpi.launcher = {
      "mpirun.openmpi", "--allow-run-as-root", "--oversubscribe", "--mca", "pml", "ob1"};
  const Recording job = Record(plain, 2, "point_to_point.c", "requests");
  ASSERT_TRUE(job.outcome.ok()) << job.outcome;
  EXPECT_EQ(ChannelOf(job[0], 1, 2).received, 3);
  EXPECT_THAT(job[0].requests, testing::IsEmpty());
  EXPECT_THAT(job[0].traffic, testing::IsEmpty());
}

}  // namespace
}  // namespace uctrace::test
