#include <cstdio>

#include "recorder/job_identity.h"

int main() {
  const uctrace::recorder::JobIdentity job = uctrace::recorder::IdentifyJob();
  printf("%s %d of %d\n", job.key, job.rank, job.size);
}
