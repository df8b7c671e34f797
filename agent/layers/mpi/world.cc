#include "agent/layers/mpi/world.h"

#include <pthread.h>

#include <algorithm>
#include <array>

#include "agent/runtime/symbols.h"
#include "recorder/scoped_lock.h"

namespace uctrace::agent::mpi {
namespace {

pthread_mutex_t world_mutex = PTHREAD_MUTEX_INITIALIZER;
bool world_open = false;
uint32_t session_count = 0;
std::array<Word, 16> sessions;  // Some of those that are open. Any one can name the job's members.

}  // namespace

void NoteOpened(Word session) {
  const recorder::ScopedLock lock(world_mutex);
  if (session == kWorldModel) {
    world_open = true;
    return;
  }
  ++session_count;
  if (auto* free = std::ranges::find(sessions, 0); free != sessions.end()) *free = session;
}

bool NoteClosing(Word session) {
  const recorder::ScopedLock lock(world_mutex);
  if (session == kWorldModel) {
    world_open = false;
  } else if (session_count > 0) {
    --session_count;
    std::ranges::replace(sessions, session, 0);
  }
  return !world_open && session_count == 0;
}

bool TryGetWorldGroup(Word& group) {
  static constinit Next<int(Word, const char*, Word*)> next("PMPI_Group_from_session_pset");
  const recorder::ScopedLock lock(world_mutex);
  if (world_open) return library.comm_group(library.comm_world, &group) == 0;
  const Word session = std::ranges::max(sessions);
  return session != 0 && next.Get() != nullptr && next.Get()(session, "mpi://WORLD", &group) == 0;
}

}  // namespace uctrace::agent::mpi
