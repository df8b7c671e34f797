// Whether MPI is open, through MPI_Init or through sessions, and who is in the job.
#pragma once

#include "agent/layers/mpi/library.h"

namespace uctrace::agent::mpi {

// Stands for MPI_Init and MPI_Finalize among the sessions.
inline constexpr Word kWorldModel = ~Word{0};

void NoteOpened(Word session);

// Returns whether it was the last one open.
bool NoteClosing(Word session);

// The caller frees the group.
bool TryGetWorldGroup(Word& group);

}  // namespace uctrace::agent::mpi
