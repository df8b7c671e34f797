// Who and where the process is.
#pragma once

namespace uctrace::agent {

// Host, program, job and the listed part of the environment.
void RecordProcessFacts();

// The part of those that a program may change.
void RecordEnvironment();

// The CPUs that the calling thread may run on. MPI may bind it during start-up.
void RecordAffinity();

// Adds a row of kScheduling.
void RecordScheduling();

// For a thread that ends: keeps its delay for later rows.
void KeepDelayOfThread();

}  // namespace uctrace::agent
