// A short run of LAMMPS. A test writes kMelt to melt.in, and launches kLammps.
#pragma once

#include "tests/support/command.h"

namespace uctrace::test {

// A melting crystal. Its halos are large enough to go by rendezvous as well as eagerly.
inline constexpr char kMelt[] = R"(
lattice fcc 0.85
region box block 0 9 0 9 0 9
create_box 1 box
create_atoms 1 box
mass 1 1.0
velocity all create 2.5 1234 loop geom
pair_style lj/cut 2.5
pair_coeff 1 1 1.0 1.0
fix 1 all nve
run 30
)";

inline const Argv kLammps = {"lmp", "-in", "melt.in", "-log", "none", "-screen", "none"};

}  // namespace uctrace::test
