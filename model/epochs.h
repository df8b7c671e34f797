// The epochs of MPI_Win_post and MPI_Win_start are stored like communicators without an identity.
// A window has one such child for each side and group that a process has used: the name tells the
// side, and the members are the group. Its collectives are the calls that open an epoch, counted as
// they are entered, and those that close one, counted as they return. So an odd count is an open
// epoch. A child without members says that the window's other children are incomplete.
#pragma once

namespace uctrace::model {

inline constexpr char kExposureEpochs[] = "MPI_Win_post";
inline constexpr char kAccessEpochs[] = "MPI_Win_start";

}  // namespace uctrace::model
