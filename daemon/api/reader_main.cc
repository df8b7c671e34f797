// The reader as a program of its own, which starts sooner for lack of gRPC's libraries.
#include "daemon/api/reader.h"
#include "os/helper.h"

int main(int argc, char** argv) {
  uctrace::os::RunIfHelper(argc, argv,
                           {{uctrace::daemon::kReaderRole, uctrace::daemon::RunReader}});
  return 2;
}
