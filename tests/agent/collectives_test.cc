#include <algorithm>
#include <set>

#include "model/epochs.h"
#include "model/text.h"
#include "tests/agent/recording.h"

namespace uctrace::test {
namespace {

using model::RankRange;
using testing::ElementsAre;
using testing::FieldsAre;
using testing::IsEmpty;
using testing::Pair;

constexpr char kSource[] = "collectives.c";

class Collectives : public StackTest {
 protected:
  static Recording Succeed(int ranks, const std::string& mode, const Argv& settings = {}) {
    Recording job = Record(stack(), ranks, kSource, mode, settings);
    EXPECT_TRUE(job.outcome.ok()) << job.outcome;
    return job;
  }
};
INSTANTIATE_FOR_EACH_ABI(Collectives);

const model::Comm& Named(const model::Process& process, std::string_view name) {
  const auto found = std::ranges::find(process.comms, name, &model::Comm::name);
  if (found == process.comms.end()) throw std::runtime_error("no " + std::string(name));
  return *found;
}

TEST_P(Collectives, MembersAgreeWhereOnlyInsignificantArgumentsDiffer) {
  const Recording job = Succeed(3, "agreeing");
  for (const model::Process& rank : job.job.processes) {
    const model::Comm& world = *FindComm(rank, kWorldComm);
    std::vector<std::tuple<std::string, int32_t, uint64_t>> signatures;
    signatures.reserve(world.recent.size());
    for (const model::Collective& one : world.recent) {
      signatures.emplace_back(rank.op(one.signature.op).name, one.signature.root,
                              one.signature.bytes);
    }
    EXPECT_THAT(signatures,
                ElementsAre(FieldsAre("MPI_Bcast", 1, 8), FieldsAre("MPI_Gather", 1, 12),
                            FieldsAre("MPI_Gatherv", 1, kUnknownBytes),
                            FieldsAre("MPI_Allgatherv", kNoPeer, 24),
                            FieldsAre("MPI_Allreduce", kNoPeer, 32),
                            FieldsAre("MPI_Ibarrier", kNoPeer, kUnknownBytes)));
    EXPECT_EQ(world.recent.at(4).signature.reduction, Reduction::kMax);
    EXPECT_EQ(SiteText(rank, world.recent.at(4).site), Marked(kSource, "allreduce"));
    EXPECT_EQ(world.recent.back().hash, FindComm(job[0], kWorldComm)->recent.back().hash);
    EXPECT_THAT(rank.channels, IsEmpty()) << "a collective's messages are not the application's";
  }
  ASSERT_EQ(job[0].handle_sites.size(), 1);
  EXPECT_THAT(job[0].handle_sites[0], FieldsAre(testing::_, HandleKind::kDatatype, 1, 0));
}

TEST_P(Collectives, CommunicatorsHaveOneIdentityInAllTheirMembers) {
  const Recording job = Succeed(4, "communicators");
  std::set<uint64_t> identities;
  for (const char* name : {"half", "copy"}) {
    for (const int rank : {0, 1}) {
      EXPECT_EQ(Named(job[rank], name).identity, Named(job[rank + 2], name).identity);
      EXPECT_THAT(Named(job[rank], name).members, ElementsAre(RankRange{rank, 2, 2}));
      identities.insert(Named(job[rank], name).identity);
    }
  }
  for (const char* name : {"inter", "merged"}) {
    for (const model::Process& rank : job.job.processes) {
      EXPECT_TRUE(Named(rank, name).has_identity);
      identities.insert(Named(rank, name).identity);
    }
  }
  EXPECT_EQ(identities.size(), 6);
  EXPECT_TRUE(Named(job[0], "copy").freed);
  EXPECT_THAT(Named(job[0], "inter").remote_members, ElementsAre(RankRange{1, 2, 2}));
  EXPECT_EQ(Only(job[0], "MPI_Send").peer, 3);
}

TEST_P(Collectives, TopologiesWindowsAndFilesAreCountedOnceEach) {
  const Recording job = Succeed(2, "others");
  EXPECT_THAT(
      CallCounts(job[1]),
      ElementsAre(Pair("MPI_Accumulate", 1), Pair("MPI_Cart_create", 1),
                  Pair("MPI_Comm_set_info", 1), Pair("MPI_File_close", 1),
                  Pair("MPI_File_get_position_shared", 1), Pair("MPI_File_open", 1),
                  Pair("MPI_File_seek", 1), Pair("MPI_File_write_at_all", 1),
                  Pair("MPI_Finalize", 1), Pair("MPI_Init_thread", 1),
                  Pair("MPI_Neighbor_allgather", 1), Pair("MPI_Put", 1),
                  Pair("MPI_Win_allocate", 1), Pair("MPI_Win_fence", 2), Pair("MPI_Win_free", 1),
                  Pair("MPI_Win_lock", 1), Pair("MPI_Win_set_info", 1), Pair("MPI_Win_unlock", 1)));
  const model::Event put = Only(job[1], "MPI_Put");
  EXPECT_THAT(std::tie(put.peer, put.bytes), FieldsAre(0, 12));
  EXPECT_EQ(FindComm(job[1], put.comm)->kind, HandleKind::kWindow);
  EXPECT_EQ(Only(job[1], "MPI_File_write_at_all").bytes, 8);
  EXPECT_EQ(Named(job[0], "results.dat").identity, Named(job[1], "results.dat").identity);
  EXPECT_EQ(Named(job[0], "results.dat").recent.back().hash,
            Named(job[1], "results.dat").recent.back().hash);
}

TEST_P(Collectives, AttachedMemoryIsRecordedOnItsWindow) {
  const Recording job = Succeed(2, "attached");
  const model::Event attach = Only(job[0], "MPI_Win_attach");
  EXPECT_EQ(SiteText(job[0], attach.site), Marked(kSource, "attach"));
  EXPECT_EQ(FindComm(job[0], attach.comm)->kind, HandleKind::kWindow);
  EXPECT_EQ(Only(job[0], "MPI_Win_detach").comm, attach.comm);
}

TEST_P(Collectives, PortsAreRecordedWithTheirResults) {
  const Recording job = Succeed(1, "ports");
  const model::Event opening = Only(job[0], "MPI_Open_port");
  EXPECT_EQ(SiteText(job[0], opening.site), Marked(kSource, "port"));
  EXPECT_EQ(opening.status == 0, job.outcome.out.at(0) == '1');
  if (opening.status != 0) return;  // MPICH crashes on closing a port that it has not opened.
  EXPECT_EQ(Only(job[0], "MPI_Close_port").status == 0, job.outcome.out.at(1) == '1');
}

TEST_P(Collectives, EpochsAreCountedByTheirGroups) {
  const Recording job = Succeed(3, "epochs");
  const auto series = [&](int rank, const char* name) {
    std::vector<std::pair<std::vector<RankRange>, uint64_t>> found;
    for (const model::Comm& row : job[rank].comms) {
      if (row.name != name) continue;
      EXPECT_EQ(row.parent, Only(job[rank], "MPI_Win_free").comm);
      found.emplace_back(row.members, row.collectives);
    }
    return found;
  };
  EXPECT_THAT(series(0, model::kExposureEpochs),
              ElementsAre(Pair(ElementsAre(RankRange{2, -1, 2}), 2),
                          Pair(ElementsAre(RankRange{2, 1, 1}), 4)));
  EXPECT_THAT(series(0, model::kAccessEpochs), IsEmpty());
  EXPECT_THAT(series(2, model::kAccessEpochs),
              ElementsAre(Pair(ElementsAre(RankRange{0, 1, 1}), 6)));
}

TEST_P(Collectives, PersistentOnesAgreeInWhateverOrderTheyAreStarted) {
  if (stack().mpi.name == "openmpi") GTEST_SKIP() << "Open MPI 4 has none";
  const Recording job = Succeed(2, "persistent");
  for (const char* name : {"MPI_Allreduce_init", "MPI_Barrier_init"}) {
    EXPECT_EQ(Named(job[0], name).collectives, 3);
    EXPECT_EQ(Named(job[0], name).identity, Named(job[1], name).identity);
    EXPECT_EQ(Named(job[0], name).recent.back().hash, Named(job[1], name).recent.back().hash);
  }
  EXPECT_EQ(FindComm(job[0], kWorldComm)->collectives, 2);
  EXPECT_THAT(job[0].requests, IsEmpty());
}

TEST_P(Collectives, ASessionStandsInForInitAndFinalize) {
  if (stack().IsOpenMpi()) GTEST_SKIP() << "Open MPI has no sessions over UCX";
  const Recording job = Succeed(2, "session");
  EXPECT_EQ(job[1].rank, 1);
  EXPECT_EQ(job[1].mpi_phase, MpiPhase::kFinalized);
  EXPECT_TRUE(Named(job[0], "all").has_identity);
  EXPECT_EQ(Named(job[0], "all").identity, Named(job[1], "all").identity);
  EXPECT_EQ(ChannelOf(job[1], 0, 4).received_bytes, 4);
}

}  // namespace
}  // namespace uctrace::test
